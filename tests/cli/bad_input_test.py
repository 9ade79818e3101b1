"""Bad input exits 2, names its cause, and leaves every file as it was."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from command import L2_NORM, Command

TUNE = "tune softmax --shape 8x16"
RUN = "run softmax --out y=y.npy"

CASES = [
    ("", "a subcommand is missing"),
    ("tone softmax", "tone"),
    ("tune softmax", "--shape is required"),
    (f"{TUNE} --colour red", "--colour"),
    ("tune softmax --shape 8xx16", "8xx16"),
    ("tune softmax --shape 8x", "a number is missing"),
    ("tune softmax --shape 8x-1", "negative"),
    ("tune softmax --shape 0x16", "nothing to time"),
    ("tune softmax --shape 1000000x1000000", "too large"),
    ("tune softmax --shape 9999999x9999999", "too many elements"),
    (f"{TUNE} --axis 2", "axis 2 is out of range"),
    (f"{TUNE} --axis last", "'last' is not a whole number"),
    (f"{TUNE} --dtype f13", "f13"),
    (f"{TUNE} --dtype f16,f32", "two types"),
    (f"{TUNE} --dtype f16,w=f32", "unknown tensor 'w'"),
    (f"{TUNE} --strides 1", "2 axes but 1 strides"),
    (f"{TUNE} --alignment 12", "power of two"),
    (f"{TUNE} --set eps=1", "unknown scalar 'eps'"),
    (f"{TUNE} --dims k=3", "unknown index 'k'"),
    (f"{TUNE} --dynamic k", "unknown index 'k'"),
    (f"{TUNE} --trials 0", "--trials must be at least 1"),
    (f"{TUNE} --trials 2.5", "not a whole number"),
    (f"{TUNE} --seconds nan", "--seconds must be more than 0"),
    (f"{TUNE} --jobs 0", "--jobs must be at least 1"),
    (f"{TUNE} --strategy best", "unknown strategy 'best'"),
    (f"{TUNE} --cache hot", "hot"),
    (f"{TUNE} --target tpu", "unknown target 'tpu'"),
    (f"{TUNE} --target nvptx:sm_1", "unknown target 'nvptx:sm_1'"),
    (f"{TUNE} --device Z80", "unknown device 'Z80'"),
    (f"{TUNE} --device H100", "this machine has no H100"),
    (f"{TUNE} --target nvptx:sm_90", "use --target cpu"),
    (f"{TUNE} --db x.npy", "x.npy"),
    (f"{TUNE} --db ''", "--db"),
    (f"{TUNE} --db absent/log.db", "absent/log.db"),
    ("tune softmux --shape 8x16", "softmux"),
    ("tune absent.toml --shape 8x16", "absent.toml"),
    ("tune broken.toml --shape 8x16", "broken.toml:5:"),
    ("check softmax --shape 8x16 --target cuda:sm_90", "use --target cpu"),
    ("check softmax --shape 8x16 --emulate", "--target nvptx:sm_90"),
    ("check softmax --shape 8x16 --config vector=1 --sample 2", "excludes"),
    ("check softmax --shape 8x16 --config colour=red", "colour"),
    ("check softmax --shape 8x16 --config reduce=all", "all"),
    ("emit softmax --shape 8x16 --target nvptx:sm_80 --config reduce=cluster", "needs sm_90"),
    ("emit softmax --shape 8x16 --form pdf", "unknown form 'pdf'"),
    ("emit softmax --shape 8x16 --form source", "llvm"),
    ("lookup softmax --shape 8x16 --db x.npy", "x.npy"),
    ("report --db absent.db", "absent.db"),
    ("report -o warpfold.db", "the log itself"),
    (f"{RUN} --in x=absent.npy", "absent.npy"),
    (f"{RUN} --in x=cut.npy", "cut.npy"),
    (f"{RUN} --in x=broken.toml", "broken.toml"),
    (f"{RUN} --in x.npy", "should be name=file"),
    (f"{RUN} --in z=x.npy", "unknown input 'z'"),
    (f"{RUN} --in x=x.npy --in x=x.npy", "given twice"),
    (f"{RUN} --in x=x.npy --dtype i32", "only among floating-point types"),
    (f"{RUN} --in x=x.npy --target nvptx:sm_90", "use --target cpu"),
    ("run softmax --in x=x.npy --out y=absent/y.npy", "there is no folder"),
    ("run add_rms_norm --in x=x.npy --out y=y.npy", "pass --in residual=FILE"),
    ("run rms_norm --in x=x.npy --in weight=x.npy --out y=y.npy", "weight has shape 8x16"),
    ("run argmax --in x=none.npy --out y=y.npy", "axis of size 0"),
    ("run sum --in x=x.npy --out y=y.npy --axis 1,-1", "named twice"),
    ("run cross_entropy --in x=x.npy --in label=ids.npy --out y=y.npy", "label[6] is 18"),
    ("tune cross_entropy --shape 8x16 --in label=ids.npy", "label[6] is 18"),
    ("check spmm --in offsets=ids.npy --dims e=20,j=3,k=2", "offsets"),
    ("tune softmax --shape 4x4 --in x=x.npy", "drop --shape"),
    ("tune softmax --in x=x.npy --strides 1,8", "--strides does not apply"),
    (f"{TUNE} --graph g.txt", "--graph does not apply to softmax"),
    ("tune spmm --graph absent.mtx --dims k=2", "absent.mtx"),
    ("tune spmm --graph broken.toml --dims k=2", "broken.toml:1:"),
    (f"{TUNE} --columns a,b", "--columns needs --graph"),
    ("tune spmm --graph g.txt", "pass --dims k=N"),
    ("tune spmm --graph g.txt --dims k=2,e=9", "g.txt has 3 edges, but --dims makes e 9"),
    ("tune spmm --graph g.txt --dims k=2 --dtype i32", "0.5 does not fit in weight"),
    ("tune spmm --graph g.txt --dims k=2 --in col=three.npy", "both --graph and --in"),
    ("tune spmm --graph huge.mtx --dims k=2", "too large"),
    ("run spmm --graph g.txt --in x=x.npy --out y=y.npy", "node 8 of edge 3 is out of range"),
    ("emit rms_norm_backward --shape 8x16 --config dw.vector=1", "dweight"),
    ("__compiler", "warpfold's own use"),
]


def contents(folder: Path) -> dict[str, bytes]:
    return {file.name: file.read_bytes() for file in folder.iterdir()}


@pytest.fixture(scope="module")
def files(tmp_path_factory: pytest.TempPathFactory) -> Path:
    folder = tmp_path_factory.mktemp("files")
    Command(folder).run(f"{TUNE} --cache warm --trials 1")
    np.save(folder / "x.npy", np.ones((8, 16), np.float32))
    np.save(folder / "none.npy", np.ones((8, 0), np.float32))
    np.save(folder / "ids.npy", np.arange(0, 24, 3))
    np.save(folder / "three.npy", np.arange(3))
    (folder / "g.txt").write_text("0 1 0.5\n1 2 1\n2 8 1\n")
    (folder / "huge.mtx").write_text(
        "%%MatrixMarket matrix coordinate real general\n999999999999 2 0\n"
    )
    (folder / "cut.npy").write_bytes((folder / "x.npy").read_bytes()[:-4])
    (folder / "broken.toml").write_text(L2_NORM.replace("* x[m, n]", "* x[m, k]"))
    return folder


@pytest.mark.parametrize(("line", "cause"), CASES)
def test_bad_input(cli: Command, files: Path, line: str, cause: str) -> None:
    shutil.copytree(files, cli.folder, dirs_exist_ok=True)
    out, err = cli.run(line, status=2)
    assert out == ""
    assert cause in err[err.index("warpfold: ") :]
    assert contents(cli.folder) == contents(files)


def test_a_gpu_other_than_the_one_asked_for(fake_gpu: Command) -> None:
    for asked in ("--target nvptx:sm_80", "--target nvptx:sm_90 --device H200"):
        assert "(--target nvptx:sm_90)" in fake_gpu.run(f"{TUNE} {asked}", status=2)[1]
    assert not contents(fake_gpu.folder)
