import gzip

import pytest

from fusion_worker.errors import InputError
from fusion_worker.files.archive import Archive
from fusion_worker.files.truth import read_truth
from fusion_worker.fuser import read_rankings
from tests.files.helpers import EXAMPLES, fuse, lists, saved

FRTE = "searchId candidateRank searchRetCode isAssigned templateId score decision\n"


@pytest.mark.parametrize("zipped", [False, True])
@pytest.mark.parametrize(
    "names",
    [["face.csv", "finger.csv"], ["long.csv"], ["face.bob", "finger.frte"], ["face.trec", "finger.csv"]],
)
def test_every_format_gives_the_same_results(names, zipped, tmp_path):
    paths = [EXAMPLES / name for name in names]
    if zipped:
        paths = [saved(tmp_path, f"{path.name}.gz", gzip.compress(path.read_bytes())) for path in paths]
    results = fuse(*paths, "--explain")
    assert results == fuse(EXAMPLES / "rankings.jsonl", "--explain")
    assert [result["candidates"][0] for result in results[:2]] == ["0204", "0590"]
    assert results[3]["matchers"] == {"face": "ok", "finger": "failed"}


@pytest.mark.parametrize("corner", ["", "File", "probe"])
def test_matrix(corner, tmp_path):
    rows = "p1,1,,3,2\np2,,NaN,,\np3,-1,-1,-1,-1\np4,-1,,-1,-1\np5,,7,7,\n"
    path = saved(tmp_path, "face.v2.csv", f"{corner},007,7,8,9\n{rows}")
    found = {probe: entries for (probe, _), entries in lists(path).items()}
    assert sorted(found.pop("p5")) == [("7", 7), ("8", 7)]
    assert found == {"p1": [("8", 3), ("9", 2), ("007", 1)], "p2": "failed", "p3": "failed", "p4": "failed"}
    assert Archive(path).matchers.names == ("face.v2",)
    assert next(read_rankings(path)).gallery_size == 4


def test_long_rows_may_lie_anywhere_and_in_any_column_order(tmp_path):
    text = "Rank,Candidate ID,note,MATCHER,probe_id\n"
    text += "2,02,,a,p\n1,x,,a,q\n1,9,,b,p\n1,01,hi,a,p\nNULL,NULL,,b,q\n"
    assert lists(saved(tmp_path, "export.csv", text)) == {
        ("p", "a"): ["01", "02"],
        ("p", "b"): ["9"],
        ("q", "a"): ["x"],
        ("q", "b"): [],
    }


@pytest.mark.parametrize("distance", [[], ["--distance", "a"]])
def test_equal_ranks_stay_tied(distance, tmp_path):
    path = saved(tmp_path, "a.csv", "probe,candidate,rank\np,z,1\np,y,2\np,x,2\np,w,4\n")
    assert fuse(path, *distance)[0]["ranks"] == {"a": [1, 2.5, 2.5, 4]}


def test_frte_padding_failures_and_distances(tmp_path):
    rows = "s 0 0 1 a 0.1 1\ns 1 0 1 b 0.2 1\ns 2 0 1 c 0.4 1\ns 3 0 0  0 1\nt 0 5 0  0 0\nu 0 0 0 NA -1 0\n"
    path = saved(tmp_path, "iris.txt", FRTE + rows)
    assert lists(path, distances=["iris"]) == {
        ("s", "iris"): [("a", 0.1), ("b", 0.2), ("c", 0.4)],
        ("t", "iris"): "failed",
        ("u", "iris"): [],
    }
    with pytest.raises(InputError, match="give --distance iris"):
        lists(path)


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("", "{claimed} {real} {probe} {score}\n"),
        ("# claimed_id real_id test_label score\n", "{claimed} {real} {probe} {score}\n"),
        ("", "{claimed} model {real} {probe} {score}\n"),
        ("probe_subject_id,probe_key,bio_ref_subject_id,score\n", "{real},{probe},{claimed},{score}\n"),
        (
            "probe_template_id,bio_ref_subject_id,probe_subject_id,score\n",
            "{probe},{claimed},{real},{score}\n",
        ),
    ],
)
def test_bob_carries_the_truth(header, row, tmp_path):
    entries = [
        "ann bo b1 nan",
        "ann ann a1 0.9",
        "ann cy c1 0.2",
        "bo bo b1 nan",
        "bo ann a1 0.3",
        "bo cy c1 nan",
    ]
    fields = [
        dict(zip(("claimed", "real", "probe", "score"), entry.split(), strict=True)) for entry in entries
    ]
    path = saved(tmp_path, "scores-dev", header + "".join(row.format(**entry) for entry in fields))
    assert list(lists(path).values()) == ["failed", [("ann", 0.9), ("bo", 0.3)], [("ann", 0.2)]]
    assert Archive(path).truth == {"a1": "ann", "b1": "bo", "c1": None}
    assert Archive(EXAMPLES / "face.csv").truth is None


def test_trec_orders_by_score_and_is_named_by_its_run(tmp_path):
    path = saved(
        tmp_path, "x.run", "# a comment\n030 Q0 a 1 2 sys\n\n030\tQ0\tb  2  5e1 sys more\n# another\n"
    )
    assert lists(path) == {("030", "sys"): [("b", 50), ("a", 2)]}
    assert list(lists(f"face={path}")) == [("030", "face")]
    assert list(lists(path, matchers=["x"])) == [("030", "x")]


def test_a_stated_gallery_size_goes_before_the_option(tmp_path):
    line = '{"probe": "p", "matcher": "a", "candidates": [], "gallery_size": 9}\n'
    path = saved(tmp_path, "r.jsonl", line + '{"probe": "p", "matcher": "b", "candidates": []}')
    sizes = [item.gallery_size for item in read_rankings([path, EXAMPLES / "face.csv"], gallery_size=70)]
    assert sizes[:3] == [9, 70, 70]


LONG = "probe,matcher,candidate,score,rank\n"
GOOD = '{"probe": "p", "matcher": "a", "candidates": ["x"]}\n'


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (GOOD + "\n" + GOOD[:30], "line 3: the JSON object is cut short"),
        (
            GOOD + '{"probe": "q", "matcher": "a"}',
            "line 2: probe 'q', matcher 'a': `candidates` must be a list",
        ),
        (GOOD + '{"probe": 1, "matcher": "a"}', r"line 2: Expected `str`, got `int` - at `\$.probe`"),
        (GOOD.replace("]", '], "scores": [NaN]'), "line 1: NaN and Infinity are not scores"),
        (GOOD.replace("]", '], "format_version": 2'), "line 1: .* format_version is 2"),
        (GOOD.replace("]", '], "x": ' + "[" * 300 + "]" * 300), "line 1: .*nested"),
        ("[" + GOOD + "]", "line 1: expected one whole JSON object on each line"),
        (GOOD.replace("x", "é").encode("latin-1"), "line 1: not UTF-8"),
        ("probe,a\né,1\n".encode("latin-1"), "line 2: not UTF-8"),
        ("probe,a\np,1\n".encode("utf-16"), "not UTF-8"),
        (gzip.compress(GOOD.encode() * 99, mtime=0)[:-12], "cut short"),
        ("", "the file is empty"),
        ("hello\n", "line 1: the format is none of"),
        ("probe,a,b\np,1,2\nq,1,high\n", "line 3: .*column 'b': 'high' is not a number"),
        ("probe,a,b\np,1,2\nq,1\n", "line 3: the row has 2 cells, and the header has 3"),
        ("probe,a,b\np,0,1,0,2\nq,0,3,0,4\n", "line 2: .*a decimal comma needs quotes"),
        ("probe,a,b\np,1,2\n,1,2\n", "line 3: the probe is empty"),
        ("probe,a,b\np,1,inf\n", "line 2: .*'inf' is infinite"),
        ('probe,a,b\np,1,2\n"q,1,2\nr,1,2\n', "line 3: a quote is misplaced or never closed"),
        ("probe,a,,b\np,1,2,3\n", "line 1: .*a column has no gallery id"),
        ("p1,0.5,0.25\np2,0.1,0.2\n", "line 1: a score matrix needs a header"),
        ("p1,5,25\np2,1,2\n", "line 1: a score matrix needs a header"),
        ('probe,a,b\np,"1,234",987\n', "line 2: .*could mark decimals or thousands"),
        ("probe;a;b\np;1.234;987\n", "line 2: .*could mark decimals or thousands"),
        ("probe;a;b\np;1.234;0,5\n", "line 2: .*use one decimal mark"),
        ("probe,identity\np,1\n", "this is a truth file"),
        ("probe,who,score\np,1,0.5\n", "line 1: .*has no column candidate"),
        ("probe,candidate,score,Score\np,1,0.5,0.6\n", "could each be the score"),
        ("probe,candidate,distance\np,1,0.5\n", "say so with --distance bad"),
        (LONG + "p,a,x,0.5,1\np,a,y,,2\n", "some have none"),
        (LONG + "p,a,x,0.5,1\np,a,,0.4,2\n", "a row has a score, but no candidate"),
        (LONG + "p,a,x,0.5,1\np,a,y,0.4,2\np,a,z,90,1\n", "these are several lists"),
        ("probe,a,b\np,1,2\nTotal,1,2\n", "line 3: the last row, 'Total', looks like a summary"),
        ("a,b\nann,1,2\nbo,3,4\n", "line 2: a score matrix needs a header"),
        ("probe,1,2\np,1,2\nprobe,2,1\nq,1,2\n", "line 3: this is a second header"),
        ("probe,a,Mean\np,1,2\n", "line 1: the last column, 'Mean', looks like a summary"),
        ("p1\t0.1\t0.2\t0.3\np2\t0.4\t0.5\t0.6\n", "line 1: a score matrix needs a header"),
        ("p1\tface\tg1\t0.3\n", "give the file a header"),
        (FRTE + "s 0 0 1 17 1\n", "line 2: the row has 6 cells"),
        ("a a p 0.5\na b\n", "line 2: .*expected claimed_id real_id test_label score"),
    ],
    ids=lambda value: ascii(value)[:40],
)
def test_errors_name_the_file_the_line_and_the_cause(content, message, tmp_path):
    with pytest.raises(InputError, match=message) as caught:
        lists(saved(tmp_path, "bad.txt", content))
    assert str(caught.value).startswith(str(tmp_path / "bad.txt"))


@pytest.mark.parametrize(("name", "cause"), [("absent.csv", "No such file"), (".", "Is a directory")])
def test_unreadable_paths(name, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        Archive([tmp_path / name])


def test_lines_are_counted_through_blocks_and_cells_of_several_lines(tmp_path):
    rows = [f'p{index},x,1,"a\nb"\n' if index < 9000 else f"p{index},x,1,c\n" for index in range(20_000)]
    text = "probe,candidate,score,note\n" + "".join(rows)
    assert Archive(saved(tmp_path, "a.csv", text)).probe_count == 20_000
    with pytest.raises(InputError, match="line 29002: column 'score'"):
        lists(saved(tmp_path, "a.csv", text + "q,x,high,\n"))


def test_an_endless_line_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("fusion_worker.files.json_lines.MAX_LINE_BYTES", 1 << 20)
    with pytest.raises(InputError, match="line 2: the line is longer than 1 MiB"):
        Archive(saved(tmp_path, "a.jsonl", GOOD + "[" * (2 << 20)))


def test_truth(tmp_path):
    text = "Identity,site,Probe ID\n007,x,p1\n,x,p2\nNULL,x,p3\n007,y,p1\n"
    assert read_truth(saved(tmp_path, "t.csv", text)) == {"p1": "007", "p2": None, "p3": None}
    with pytest.raises(InputError, match="line 6: probe 'p1' is '7' here, but '007'"):
        read_truth(saved(tmp_path, "t.csv", text + "7,x,p1\n"))
    with pytest.raises(InputError, match="needs a header with the columns probe and identity"):
        read_truth(saved(tmp_path, "t.csv", "p1,007\n"))
