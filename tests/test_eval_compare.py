"""`origami eval compare`, against SciPy and on tables as people save them."""

import numpy as np
import pytest
from scipy import stats

from support.product import assert_refused, origami, origami_json

CLEAN = """\
policy,success,seconds,folds
old,1,76.5,6
old,0,120,2
new,1,61.25,6
new,1,70,6
"""


@pytest.fixture
def table(tmp_path):
    def write(text, encoding="utf-8"):
        (tmp_path / "trials.csv").write_bytes(text.encode(encoding))
        return tmp_path / "trials.csv"

    return write


def trials(*groups, more=""):
    """Each group is a policy, its successes, its trials, a success's time, and other cells."""
    rows = [
        ",".join(map(str, [name, int(index < successes), seconds, *rest]))
        for name, successes, count, seconds, *rest in groups
        for index in range(count)
    ]
    return "\n".join([f"policy,success,seconds{more}", *rows])


def compare(*arguments):
    return origami_json("eval", "compare", *arguments)


def test_the_worked_profits_and_p_value_come_out_of_a_table(table):
    result = compare(table(trials(("a", 56, 100, 76.6), ("b", 52, 100, 72.5), ("c", 0, 9, 1))))
    profits = [policy["profit_per_hour"] for policy in result["policies"]]
    assert profits == pytest.approx([-94.351985, -127.639001, -400], abs=1e-6)
    result = compare(table(trials(("a", 57, 100, 70), ("b", 53, 100, 70))))
    assert result["p_value"] == pytest.approx(0.669931, abs=1e-6)
    assert [policy["success_rate"] for policy in result["policies"]] == [0.57, 0.53]
    assert compare(table(trials(("a", 1, 2, 70))))["p_value"] is None


def test_prices_and_limits_are_options_and_sensitivities_are_the_slopes(table):
    def profit(rate, seconds):
        return 3600 * (4 - 5 * (1 - rate)) / (rate * seconds + (1 - rate) * (50 + 15))

    prices = ["--item-price", 4, "--intervention-cost", 5, "--time-limit", 50, "--help-time", 15]
    result = compare(table(trials(("a", 7, 10, 20))), *prices)
    (policy,), step = result["policies"], 1e-6
    assert policy["profit_per_hour"] == pytest.approx(profit(0.7, 20))
    assert profit(result["break_even_rate"], 20) == pytest.approx(0, abs=1e-9)
    slopes = np.array([profit(0.7 + step / 100, 20), profit(0.7, 20 - step)]) - profit(0.7, 20)
    found = [policy["profit_per_point"], policy["profit_per_second_saved"]]
    assert found == pytest.approx(slopes / step, rel=1e-4)
    assert policy["profit_interval"] == pytest.approx([profit(it, 20) for it in policy["interval"]])


def test_intervals_and_p_values_are_scipys(table):
    random = np.random.default_rng(0)
    counts = [(0, 1), (1, 1), (0, 9), (9, 9), (3, 10), (7, 10), (5, 10), (1, 2), (10, 20)]
    counts += [(20_150, 40_000), (19_900, 40_000)]
    counts += [(random.integers(size + 1), size) for size in random.integers(1, 400, 19)]
    result = compare(table(trials(*((it, *count, 50) for it, count in enumerate(counts)))))
    for policy, count in zip(result["policies"], counts, strict=True):
        interval = stats.binomtest(*count).proportion_ci(method="wilson")
        assert policy["interval"] == pytest.approx(list(interval), abs=1e-12)

    def fisher(pair):
        both = (counts[int(name)] for name in pair["policies"])
        return stats.fisher_exact([[wins, count - wins] for wins, count in both]).pvalue

    expected = np.array([fisher(pair) for pair in result["pairs"]])
    assert len(expected) == 435
    assert [it["p_value"] for it in result["pairs"]] == pytest.approx(expected, 1e-8, 1e-300)
    holm = np.minimum(np.maximum.accumulate(expected * np.arange(435, 0, -1)), 1)
    assert [it["adjusted_p_value"] for it in result["pairs"]] == pytest.approx(holm, 1e-8, 1e-300)


@pytest.mark.parametrize("factor", ["judge", "robot"])
@pytest.mark.parametrize(
    ("mixes", "is_confounded"),
    [
        ([(2, 0), (0, 2)], True),
        ([(40, 10), (12, 38)], True),
        ([(25, 25), (25, 25)], False),
        ([(40, 10), (8, 2)], False),
        ([(2, 1), (1, 2)], False),
        ([(5, 0), (9, 0)], False),
    ],
)
def test_a_judge_or_robot_that_goes_with_a_policy_is_warned_of(table, factor, mixes, is_confounded):
    groups = [
        (policy, count // 2, count, 50, level)
        for policy, mix in zip("ab", mixes, strict=True)
        for level, count in zip(["north", "south"], mix, strict=True)
    ]
    path = table(trials(*groups, more=f",{factor}"))
    assert len(compare(path)["warnings"]) == is_confounded
    assert (f"{factor} is confounded" in origami("eval", "compare", path).stderr) == is_confounded


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (CLEAN.replace("\n", "\r\n"), "utf-8-sig"),
        (CLEAN.replace("\n", "\r"), "utf-8"),
        (CLEAN.replace(",", "\t"), "utf-16"),
        ("sep=;\n" + CLEAN.replace(",", ";").replace(".", ","), "utf-8"),
        (CLEAN.replace(",", ";").replace("76.5", "76,500").replace("61.25", "61,250"), "utf-8"),
        (CLEAN.replace("76.5", '"76,5"').replace("70", "70 s"), "utf-8"),
        ("Trials, Monday,,\n\n,,,\n" + CLEAN.replace("\nnew", "\n,,,\n\nnew") + ",,,\n", "utf-8"),
        (
            CLEAN.replace(",1,", ",TRUE,", 1).replace(",1,", ", Yes ,").replace(",0,", ",n,"),
            "utf-8",
        ),
        (CLEAN.replace("policy,success,seconds", " Policy ,SUCCESS?,Seconds (s)"), "utf-8"),
        (CLEAN.replace("new,1,70,6", "NEW ,1.0,70,").replace("120", ""), "utf-8"),
        (CLEAN.replace("folds", "folds,notes").replace(",2", ',2,"déchiré,\nfold 3"'), "cp1252"),
        (CLEAN.replace("new,1,70", CLEAN.split()[0] + "\nnew,1,70"), "utf-8"),
    ],
)
def test_a_table_as_a_spreadsheet_saves_it_gives_the_clean_ones_result(table, text, encoding):
    clean = compare(table(CLEAN))
    assert [policy["cycle_seconds"] for policy in clean["policies"]] == [76.5, 65.625]
    assert compare(table(text, encoding)) == clean


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("seconds", "time", "no column `seconds`"),
        ("folds", "Success", "two columns called `success`"),
        ("old,0", "\n\nold,maybe", "line 5: `success` is `maybe`"),
        ("old,0", "old,", "line 3: `success` is empty"),
        ("old,0", ",0", "line 3: `policy` is empty"),
        ("old,0", '"old,0', "line 3: a quotation mark is not closed"),
        ("old,0", "défaut,0", "not UTF-8"),
        ("76.5", "76,5", "line 2: it has more cells"),
        ("76.5", '"1,234"', "may be thousands"),
        ("76.5", "1:16", "line 2: `seconds` is `1:16`"),
        ("76.5", "-3", "`seconds` is `-3`"),
        ("76.5", "inf", "`seconds` is `inf`"),
        ("76.5", "", "`seconds` is empty"),
        ("76.5", "0", "no time"),
        (",2", ",7", "`folds` is 7"),
        (CLEAN, "policy,success,seconds\n", "no trials"),
        (CLEAN, "", "save a spreadsheet as CSV"),
    ],
)
def test_a_table_that_is_wrong_or_ambiguous_is_refused_with_its_line(table, old, new, cause):
    assert_refused(origami("eval", "compare", table(CLEAN.replace(old, new), "cp1252")), cause)


@pytest.mark.parametrize(
    ("old", "new", "doubt"),
    [
        ("76.5", "130", "longer than the time limit"),
        ("76.5,6", "76,5", "fewer than 6 `folds`"),
        ("120,2", "120,", "drop-off is left out"),
    ],
)
def test_a_row_that_contradicts_itself_or_the_limits_is_warned_of(table, old, new, doubt):
    (warning,) = compare(table(CLEAN.replace(old, new)))["warnings"]
    assert doubt in warning


def test_one_name_that_is_typed_in_several_ways_is_one_policy(table):
    names = ["Caf\u00e9", "cafe\u0301", "caf\u00e9.", "\uff43af\u00e9", "v1.0", "v10"]
    result = compare(table("policy,success,seconds\n" + "".join(f"{it},1,9\n" for it in names)))
    assert [policy["trials"] for policy in result["policies"]] == [4, 1, 1]


def test_the_page_shows_names_as_text_and_never_replaces_the_table(table, tmp_path):
    path, page = table(CLEAN.replace("new", "<script>x</script>")), tmp_path / "page.html"
    result = compare(path, "-o", page)
    html = page.read_text()
    assert "<script" not in html and "&#60;script&#62;x" in html
    assert all(f"{policy['profit_per_hour']:.2f}" in html for policy in result["policies"])
    assert_refused(origami("eval", "compare", path, "-o", path), "not a report")
    assert_refused(origami("eval", "compare", path, path), "given twice")
