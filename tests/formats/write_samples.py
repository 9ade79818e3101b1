"""Saves arrays as NumPy's users do. Element i in C order holds i, or whether it is odd."""

from pathlib import Path

import numpy as np

counted = np.arange(24).reshape(2, 3, 4)
for code in ("f2", "f4", "f8", "i4", "i8", "b1", "i1", "u1"):
    array = (counted % 2 if code == "b1" else counted).astype(code)
    np.save(f"c-{code}.npy", array)
    np.save(f"fortran-{code}.npy", np.asfortranarray(array))
    np.save(f"swapped-{code}.npy", array.astype(">" + code))
    for version in (2, 3):
        with Path(f"version{version}-{code}.npy").open("wb") as file:
            np.lib.format.write_array(file, array, version=(version, 0))

np.save("scalar.npy", np.float32(0))
np.save("vector.npy", np.arange(5, dtype="f4"))
np.save("empty.npy", np.zeros((0, 3), "f4"))

np.savez("bad-archive.npz", x=counted)
np.save("bad-structured.npy", np.zeros(2, [("shape", "f4")]))
for code in ("u2", "c8", "U3", "O"):
    np.save(f"bad-{code}.npy", np.zeros(2, code))

# Each f16, then floats just below, at and just above the midpoint of each two neighbours.
halves = np.arange(1 << 16, dtype="u2").view("f2")
finite = np.append(halves[:0x7C00].astype("f4"), np.float32(65536))
middles = (finite[:-1] + finite[1:]) / 2
floats = np.concatenate([np.nextafter(middles, 0), middles, np.nextafter(middles, np.inf)])
floats = np.concatenate([floats, -floats]).astype("f4")
with np.errstate(all="ignore"):
    np.save("widened.npy", halves.astype("f4"))
    np.save("floats.npy", floats)
    np.save("narrowed.npy", floats.astype("f2"))
