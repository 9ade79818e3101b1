"""`warpfold extract` on files: sound, damaged and real."""

import copy
import json
import random
import resource
import sqlite3
import subprocess
import sys
import tomllib
from contextlib import closing
from pathlib import Path

import huggingface_hub
import numpy as np
import onnx
import pytest
import warpfold
from onnx import numpy_helper
from onnx_models import (
    NORMS,
    POWER,
    ROOT,
    SCORES,
    TOKENS,
    X4,
    call_of,
    found,
    model,
    tensors_of,
)
from warpfold import _extract

SCRIPT = Path(sys.executable).with_name("warpfold")


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(tmp_path)


def test_external_weights_need_not_be_there() -> None:
    whole = onnx.load(model(f"{POWER} {ROOT} u = Div(x, s) y = Mul(u, w)", "float[2, 5000] x"))
    whole.graph.initializer.append(numpy_helper.from_array(np.ones(5000, "f"), "w"))
    twin = copy.deepcopy(whole)
    onnx.save(whole, "m.onnx", save_as_external_data=True, location="data", size_threshold=0)
    assert found(warpfold.extract("m.onnx")) == [("rms_norm", "2x5000", 1)]
    Path("data").unlink()  # With it go the 2 and the eps.
    assert found(warpfold.extract("m.onnx")) == [("mean", "2x5000", 1)]

    onnx.save(twin, "m.onnx", save_as_external_data=True, location="data")
    Path("data").unlink()
    assert warpfold.extract("m.onnx").entries[0].uses[0].inputs == {"x": "x", "weight": "w"}


def test_a_workload_replaces_no_file_of_its_model() -> None:
    whole = onnx.load(model("a = Mul(x, w) y = Softmax(a)", "float[2, 3] x"))
    whole.graph.initializer.append(numpy_helper.from_array(np.ones(3, "f"), "w"))
    onnx.save(whole, "m.onnx", save_as_external_data=True, location="data", size_threshold=0)
    Path("soft").symlink_to("m.onnx")
    Path("hard").hardlink_to("data")
    before = {file: file.read_bytes() for file in Path().iterdir()}
    workload = warpfold.extract("m.onnx")
    for file in before:
        with pytest.raises(warpfold.InputError, match="is the model"):
            workload.save(file)
    assert {file: file.read_bytes() for file in Path().iterdir()} == before


def test_a_workload_is_saved_whole_or_not_at_all(capfd: pytest.CaptureFixture[str]) -> None:
    workload = warpfold.extract(model("y = Softmax(x)", "float[2, 3] x"))
    Path("w.toml").write_text("earlier")
    Path("w.toml").chmod(0o640)
    Path("link").symlink_to("w.toml")
    before = {file: file.read_bytes() for file in Path().iterdir()}
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (16, limits[1]))
    try:
        with pytest.raises(warpfold.InputError, match="cannot write link: File too large"):
            workload.save("link")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert {file: file.read_bytes() for file in Path().iterdir()} == before

    workload.save("link")
    assert Path("w.toml").read_text() == str(workload)
    assert Path("w.toml").stat().st_mode & 0o777 == 0o640
    workload.save("/dev/stdout")
    assert capfd.readouterr().out == str(workload)


def test_names_stay_text() -> None:
    whole = onnx.load(model("a = Softmax(x) y = local.Op(a)", "float[2, 3] x"))
    name = '<script>"\n{ op = "sum", shape = "1" },\r\x7f\x00\u2028é'
    whole.graph.node[0].name = whole.graph.node[1].op_type = name
    onnx.save(whole, "m.onnx")
    workload = warpfold.extract("m.onnx")
    assert workload.entries[0].uses[0].name == name
    workload.save("w.toml")
    tuned = warpfold.tune(workload="w.toml", target="cpu", trials=1, cache="warm")
    assert [each.op for each in tuned.problems] == ["softmax"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("m.onnx", "need a size for batch_size, beams"),
        ("m.onnx --dims batch=1", "need a size for beams"),
        ("m.onnx --dims b=1", "could be any of batch_size, beams"),
        ("m.onnx --dims batch=1,beams=1,width=3", "no size called 'width'; it has batch_size, "),
        ("m.onnx --dims batch=1,batch_size=2", "batch_size is given twice"),
        ("m.onnx --dims batch=1,batch=2", "batch is given twice"),
        ("m.onnx --dims batch", "should be name=value"),
        ("m.onnx --dims batch=-1", "should be like 128, 1..64 or {1,8,64}"),
        ("m.onnx --dims batch=8..1", "is reversed; write 1..8"),
        ("m.onnx --dims batch=2,beams=3", "Add sum do not fit at batch_size=2, beams=3"),
        ("m.onnx --dims batch=2,beams=2 -o m.onnx", "is the model"),
        ("m.onnx --dims batch=2,beams=2 -o no/w.toml", "cannot write no/w.toml: No such file"),
        ("none.onnx", "cannot read none.onnx: No such file"),
        ("pointer", "pointer is not an ONNX model"),
        ("empty", "empty is not an ONNX model"),
        ("m.onnx --ouptut=w.toml", "unknown flag '--ouptut'; did you mean '--output'?"),
        ("m.onnx --shape 1", "unrecognized arguments: --shape 1; see warpfold extract --help"),
    ],
)
def test_bad_input(arguments: str, message: str) -> None:
    path = model("sum = Add(x, z) y = Softmax(sum)", "float[batch_size] x, float[beams] z")
    before = path.read_bytes()
    Path("pointer").write_text("version https://git-lfs.github.com/spec/v1\n")
    Path("empty").touch()
    with pytest.raises(warpfold.InputError) as raised:
        _extract.main(arguments.split())
    assert message in str(raised.value) and path.read_bytes() == before


def test_a_damaged_model_gives_a_workload_or_a_message() -> None:
    body = f"{NORMS['Flax'][1]} z = LayerNormalization<axis = 1, epsilon = 0.1>(y, w)"
    sound, generator, read = model(body, outputs="z").read_bytes(), random.Random(0), 0
    for _ in range(300):
        damaged = bytearray(sound)
        damaged[generator.randrange(len(sound))] ^= 1 << generator.randrange(8)
        Path("m.onnx").write_bytes(damaged)
        try:
            read += "workloads" in tomllib.loads(str(warpfold.extract("m.onnx", {"b": 8})))
        except warpfold.InputError:
            continue
    assert 50 < read < 300


def command(*arguments: object) -> subprocess.CompletedProcess[str]:
    return subprocess.run([SCRIPT, *map(str, arguments)], capture_output=True, text=True)


def test_the_command(capfd: pytest.CaptureFixture[str]) -> None:
    path = model(SCORES, TOKENS)
    # As the shell leaves b={1,2},s=3.
    assert _extract.main(["--dims", "b=1,s=3", "b=2,s=3", str(path), "--json"]) == 0
    printed = json.loads(capfd.readouterr().out)
    assert [each["shape"] for each in printed["workloads"]] == ["1x4x3x3", "2x4x3x3"]
    assert {"what": "Reshape", "why": "warpfold has no operator for it", "count": 1} in (
        printed["left_out"]
    )
    assert _extract.main([str(path), "--dims", "b = {1, 2}, s = 3"]) == 0
    assert len(tomllib.loads(capfd.readouterr().out)["workloads"]) == 2

    none = command("extract", model("y = Relu(x)", X4), "-o", "w.toml")
    assert none.returncode == 1 and "Relu (1)" in none.stderr and not Path("w.toml").exists()
    assert "extract" in command("--help").stdout


@pytest.mark.parametrize(
    ("name", "library"), [("extract", "onnx"), ("fleet", "ray"), ("fleet", "tomli_w")]
)
def test_a_missing_extra_is_named(name: str, library: str) -> None:
    code = f"import sys; sys.modules['{library}'] = None; import warpfold.__main__ as m; m.main()"
    program = Path(warpfold.__file__).parent / "bin" / "warpfold"
    for words in ([sys.executable, "-c", code, name], [str(program), name, "a", "--help"]):
        run = subprocess.run(words, capture_output=True, text=True)
        assert run.returncode == 2 and "pip install 'warpfold[" in run.stderr


def test_minilm_from_its_onnx_file_to_kernels_that_match_onnx_runtime() -> None:
    try:
        path = huggingface_hub.hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    except OSError as error:
        pytest.skip(f"all-MiniLM-L6-v2 cannot be downloaded: {error}")
    run = command("extract", path, "--dims", "batch=1..64,sequence=128", "-o", "minilm.toml")
    assert run.returncode == 0 and "MatMul (12)" in run.stderr, run.stderr
    workload = warpfold.extract(path, {"batch": range(1, 65), "sequence": 128})
    assert Path("minilm.toml").read_text() == str(workload)
    assert found(workload) == [
        ("layer_norm", "1..64x128x384", 13),
        ("linear", "1..64x128x384", 24),
        ("softmax", "1..64x12x128x128", 6),
        ("linear", "1..64x128x384", 6),
        ("gelu", "1..64x128x1536", 6),
        ("linear", "1..64x128x1536", 6),
    ]
    assert workload.entries[0].scalars == {"eps": 1e-12}
    # A norm is nine nodes, a linear layer two and a gelu five. Every other node is listed.
    nodes = len(onnx.load(path).graph.node)
    assert sum(each.count for each in workload.left_out) == nodes - 13 * 9 - 6 - 36 * 2 - 6 * 5

    # Few tokens keep the tuning short.
    workload = warpfold.extract(path, {"batch": range(1, 4), "sequence": 16})
    workload.save("minilm.toml")
    warpfold.tune(workload="minilm.toml", target="cpu", seconds=4)
    warpfold.export("minilm.bundle")
    # Without its fallbacks, the bundle shows that every call fits a tuned kernel.
    with closing(sqlite3.connect("minilm.bundle")) as file, file:
        file.execute("DELETE FROM entries WHERE fallback")
    bundle = warpfold.load("minilm.bundle")
    ids = np.random.default_rng(0).integers(1000, 30000, (3, 16))
    mask = (np.arange(16) < np.array([[16], [9], [3]])).astype(np.int64)
    feed = {"input_ids": ids * mask, "attention_mask": mask, "token_type_ids": 0 * mask}
    tensors = tensors_of(Path(path), workload, feed)
    for entry in workload.entries:
        assert len(entry.uses) == entry.count
        for use in entry.uses:
            call = call_of(entry, {name: tensors[tensor] for name, tensor in use.inputs.items()})
            assert bundle[entry.op].lookup(**call).match != "default"
            y, expected = bundle[entry.op](**call), tensors[use.output]
            np.testing.assert_allclose(y, expected, 0, 1e-5 * abs(expected).max())
