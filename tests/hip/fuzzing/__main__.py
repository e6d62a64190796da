"""`python -m tests.hip.fuzzing SECONDS` fuzzes with atheris. Given files instead, it reruns those inputs."""

import sys
from pathlib import Path

FOLDER = Path(__file__).parents[3] / ".cache/fuzz"


def rerun(paths):
    from tests.hip.fuzzing.targets import fuzz

    for path in paths:
        fuzz(Path(path).read_bytes())
        print(f"{path}: no finding")


def explore(seconds):
    import atheris

    with atheris.instrument_imports(include=["hipwan_hip"]):
        import hipwan_hip  # noqa: F401
    from tests.hip.fuzzing.targets import fuzz, seeds

    corpus = FOLDER / "corpus"
    corpus.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(seeds()):
        (corpus / f"seed-{number}").write_bytes(seed)
    limits = [f"-max_total_time={seconds}", "-max_len=2100", "-timeout=30"]
    atheris.Setup(
        [sys.argv[0], str(corpus), *limits, f"-artifact_prefix={FOLDER}/", "-print_final_stats=1"], fuzz
    )
    atheris.Fuzz()


match sys.argv[1:]:
    case []:
        sys.exit(__doc__)
    case [seconds] if seconds.isdecimal():
        explore(seconds)
    case paths:
        rerun(paths)
