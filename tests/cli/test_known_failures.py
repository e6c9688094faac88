"""Rules for known failures, and --accept."""

from pathlib import Path

import pytest

from harness import ROOT, case_file, kernel_file, opsieve

# One bug past 100 elements, and another with gaps between elements.
TWO_BUGS = """
    import numpy as np

    @opsieve.kernel("relu", framework="numpy", dtypes=["float32", "float16"])
    def relu(input):
        strided = input.ndim == 1 and input.size > 1 and input.strides[0] > input.itemsize
        wrong = input.size > 100 or (%s and strided)
        return np.asarray(np.maximum(input, 0) + input.dtype.type(wrong))
"""
LARGE = '[[failure]]\nop = "relu"\nwhen = "elements > 100"\nreason = "large inputs"\n'


def check(rules, *flags, second_bug=False):
    if rules is not None:
        Path("known.toml").write_bytes(rules if isinstance(rules, bytes) else rules.encode())
    target = kernel_file(TWO_BUGS % second_bug)
    return opsieve(
        "check",
        "--target",
        target,
        "--known",
        "known.toml",
        "--property",
        "reference",
        "--cases",
        1500,
        "--max-elements",
        1024,
        "--jobs",
        1,
        *flags,
    )


def test_a_known_failure_passes_and_is_shown():
    run = check(LARGE)
    assert run.code == 0, run.out
    assert run.report["known"][0]["reason"] == "large inputs"
    assert "known kernels.py relu reference" in run.out
    assert check(LARGE, "--show-known").code == 1
    assert check("").code == 1


def test_a_new_bug_in_the_same_op_still_surfaces():
    (failure,) = check(LARGE, second_bug=True).failures
    assert "with gaps" in failure["needs"]


def test_shrinking_does_not_slip_into_a_rule():
    (failure,) = check(LARGE + 'dtype = "float32"').failures
    assert '"float16"' in Path(failure["repro"]).read_text()


@pytest.mark.parametrize(
    "key",
    [
        'target = "other.py"',
        'version = "<1"',
        'property = "layout"',
        'kind = "crash"',
        'kernel = "other"',
        'device = "cuda"',
    ],
)
def test_each_key_narrows_a_rule(key):
    assert check(LARGE + key).code == 1


def test_a_rule_that_matches_nothing_is_reported():
    run = check(LARGE + '[[failure]]\nop = "relu"\nkind = "crash"\nreason = "mended long ago"')
    assert run.code == 0
    assert run.report["stale_rules"] == ["known.toml:5 matched no failure: mended long ago"]


def test_accept_covers_these_failures_and_no_others():
    Path("known.toml").write_text("# Our own words stay.")
    assert check(None, "--accept").code == 0
    text = Path("known.toml").read_text()
    assert text.startswith("# Our own words stay.\n")
    assert 'when = "elements >= 101"' in text
    assert check(None, "--seed", 7).code == 0
    assert check(None, second_bug=True).code == 1


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_the_file_works_as_people_save_it(encoding):
    text = 'opsieve = 1.0\n[[failure]]\nreason = "é"\nwhen = "elements > 1e2"\n'
    text += 'dtype = ["half", "torch.float32"]\nop = "re*"\n'
    assert check(text.replace("\n", "\r\n").encode(encoding)).code == 0


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (LARGE + "dtpye = 'half'", 'known.toml:1: unknown key "dtpye"; did you mean "dtype"?'),
        (LARGE.replace("failure", "failures"), 'did you mean "failure"?'),
        (LARGE.replace("[[failure]]", "[failure]"), "double brackets"),
        (LARGE.replace("elements", "elemnts"), 'did you mean "elements"?'),
        (LARGE.replace("relu", "rleu"), 'unknown op "rleu"'),
        (LARGE + "version = 2.10", "version: must be a string in quotes"),
        (LARGE + "version = '~2'", "must be a range"),
        (LARGE + "max_error = '1e-3'", "max_error: must be a number"),
        (LARGE + "max_share = 5", "such as 0.05 for 5%"),
        ('[[failure]]\nop = "relu"', "reason: is required"),
        ("opsieve = 2\nnew = 1", "from a newer opsieve"),
        ("a = " + "[" * 100, "known.toml:1: is not valid TOML"),
        ("[" + "a." * 100000 + "a]", "known.toml"),
    ],
    ids=range(13),
)
def test_a_mistake_is_named(text, message):
    run = check(text)
    assert run.code == 2
    assert message in run.err


def test_replay_takes_rules_only_from_a_flag():
    Path("known.toml").write_text(LARGE)
    flags = [case_file(shape=[101]), "--target", kernel_file(TWO_BUGS % False)]
    assert opsieve("replay", *flags).code == 1
    assert opsieve("replay", *flags, "--known", "known.toml").code == 0


def test_torch_ships_with_rules():
    flags = [
        "check",
        "--target",
        "torch",
        "--op",
        "hardsigmoid",
        "--dtype",
        "float64",
        "--cases",
        30,
        "--jobs",
        1,
    ]
    assert opsieve(*flags).code == 0
    assert opsieve(*flags, "--show-known").code == 1


def test_the_shipped_rules_cover_the_corpus():
    corpus = sorted(
        (ROOT / "corpus/pytorch").glob("*.json"), key=lambda path: "max-pool-window" in path.stem
    )
    run = opsieve("replay", *corpus, "--target", "torch", "--known", ROOT / "corpus/known.toml")
    assert run.code == 0, run.failures


# Off by a thousandth in a few cases. BREAK makes that larger, commoner, or spoils the gradient.
SLIGHT = """
    import os
    import numpy as np

    BREAK = os.environ.get("BREAK")

    def backward(grad_outputs, input):
        slope = 7 if BREAK == "gradient" and hit(input) else -1
        return {"input": np.asarray(grad_outputs[0] * slope)}

    def hit(input):
        return BREAK == "share" or input.size % 7 == 1

    @opsieve.kernel("neg", framework="numpy", backward=backward)
    def neg(input):
        if not (abs(input) < 1e9).all():
            raise opsieve.Unsupported("ordinary values only")
        factor = 3 if BREAK == "size" else 1.001
        return np.asarray(-input * np.float32(factor if hit(input) else 1))
"""


def test_an_accepted_failure_hides_no_larger_commoner_or_other_one():
    flags = ["--target", kernel_file(SLIGHT), "--known", "known.toml", "--max-elements", 256]
    flags += ["--cases", 600]
    assert opsieve("check", *flags, "--accept").code == 0
    text = Path("known.toml").read_text()
    assert ("max_error = 0.004" in text, "max_share = 0." in text) == (True, True), text
    assert opsieve("check", *flags, "--seed", 9).code == 0
    for bug, sign in (("size", "max_error"), ("share", "max_share"), ("gradient", "grads.input")):
        run = opsieve("check", *flags, env={"BREAK": bug})
        assert (run.code, sign in run.out) == (1, True), run.out


@pytest.mark.parametrize(("wrong", "code"), [("nan", 0), ("7", 0), ("inf", 1), ("0", 1)])
def test_a_rule_with_wrong_values_hides_no_other(wrong, code):
    source = f"""
        import numpy as np

        @opsieve.kernel("neg", framework="numpy")
        def neg(input):
            return np.where(input > 1, np.float32("{wrong}"), -input)
    """
    rule = 'opsieve = 1\n[[failure]]\nop = "neg"\nreason = "It overflows"\nwrong_values = '
    flags = ["--target", kernel_file(source), "--known", "known.toml", "--property", "reference"]
    Path("known.toml").write_text(rule + "[nan, 7]")
    assert opsieve("check", *flags, "--max-elements", 256).code == code
    Path("known.toml").write_text(rule + '["nan"]')
    assert "wrong_values: must be a list" in opsieve("check", *flags).err


@pytest.mark.parametrize(
    ("result", "code"), [("np.fmax(input, 0)", 0), ("np.zeros_like(input)", 1)]
)
def test_a_rule_that_drops_nan_reaches_no_other_element(result, code):
    source = f"""
        import numpy as np

        @opsieve.kernel("relu", framework="numpy")
        def relu(input):
            return {result}
    """
    rule = 'opsieve = 1\n[[failure]]\nop = "relu"\nreason = "It drops NaN"\ndrops_nan = true'
    Path("known.toml").write_text(rule)
    flags = [case_file(values=["nan", 1, 2]), "--target", kernel_file(source)]
    assert opsieve("replay", *flags).code == 1
    assert opsieve("replay", *flags, "--known", "known.toml").code == code


def test_accept_says_that_it_accepts_a_memory_fault():
    source = """
        import numpy as np

        @opsieve.kernel("neg", framework="numpy")
        def neg(input, out):
            if input.size < 9:
                np.negative(input, out=out)
    """
    run = opsieve("check", "--target", kernel_file(source), "--profile", "quick", "--accept")
    assert (run.code, "accepts a memory fault" in run.out) == (0, True)
