import numpy as np
import pytest

from models.config import EngineConfig
from replay.evaluation.papers.searches import RANDOM, RTREE, SCAN, train_tpr
from replay.evaluation.protocols import split_next_item
from tests.replay.evaluation.logs import generate_clustered_events, make_event_log, write_files


def parse_tables(report):
    """Map the first word of each table's title to its rows, as {column: cell}."""
    tables = {}
    for section in report.split("## ")[1:]:
        title, _, header, _, *rows = section.strip().splitlines()
        names, *cells = ([cell.strip() for cell in row.split("|")[1:-1]] for row in (header, *rows))
        tables[title.split()[0]] = [dict(zip(names, row, strict=True)) for row in cells]
    return tables


def parse_number(cell):
    return float(cell.split()[0].rstrip("%"))


def test_sampling_report_compares_equal_shares_and_each_query_input(forebay, tmp_path):
    events, _ = write_files(
        tmp_path, *generate_clustered_events(user_count=160, sequence_length=30)
    )
    output_directory = tmp_path / "out"
    limit_flags = ("--seen", 20, "--recent", 0)
    report = forebay(
        "reproduce", "sampling", events, "--out", output_directory, "--folds", 2, *limit_flags
    )
    tables = parse_tables(report)
    largest, *_, smallest = tables["NDCG@10"]
    assert (largest["Kept"], smallest["k"]) == ("100.0%", "2")
    assert largest["STR"] == largest["SIMR"] == largest["STR, scored from the sample"]
    # A user state of 20 items drops older items, which can then be recommended again.
    assert parse_number(smallest["STR"]) > parse_number(smallest["STR, scored from the record"])
    assert parse_number(smallest["STR, scored from the record"]) > parse_number(
        smallest["STR, scored from the sample"]
    )
    assert set(tables) == {"MAP@10", "NDCG@10", "Aggregate", "Gini", "Cost"}
    assert tables["Cost"][0]["Events that enter the sample"] == "100%"
    assert parse_number(tables["Cost"][-1]["Events that enter the sample"]) < 20
    assert (output_directory / "sampling.md").read_text(encoding="utf-8") == report
    assert {path.name for path in output_directory.glob("*.png")} == {
        "sampling-quality.png",
        "sampling-cost.png",
    }


def test_rdf_report_compares_every_search(forebay, files, tmp_path):
    output_directory = tmp_path / "out"
    report = forebay(
        "reproduce", "rdf", files[0], "--catalog", files[1], "--out", output_directory, "--folds", 1
    )
    tables = parse_tables(report)
    rows = {row["Search"]: row for row in tables["All"]}
    assert rows["RDF, default"]["Precision"] == rows[SCAN]["Precision"]
    assert parse_number(rows[SCAN]["Precision"]) > 1.5 * parse_number(rows[RANDOM]["Precision"])
    assert parse_number(rows["RDF as published"]["Users examined"]) < 90
    assert rows[RTREE]["True neighbours found"] == "100.0%"
    assert parse_number(rows[RANDOM]["True neighbours found"]) < 30
    assert [row["Items, at least"] for row in tables["Recall"]] == ["1", "10", "15"]
    assert [row["Users"] for row in tables["CPU"]] == ["240"]
    assert {path.name for path in output_directory.glob("*.png")} == {
        "rdf-quality.png",
        "rdf-time.png",
    }


@pytest.mark.parametrize("user_count", [3, 80])
def test_rtree_matches_the_scan_and_no_search_returns_the_query_user(user_count):
    log = make_event_log(*generate_clustered_events(user_count=user_count))
    train, cases, _ = split_next_item(log)
    neighbors = {}
    for search in (SCAN, RTREE, RANDOM):
        pipeline = train_tpr(search, log, train, EngineConfig())
        neighbors[search] = pipeline.engine.tpr.find_neighbors(pipeline.get_interactions(cases))
        query_users = np.array(
            [pipeline.engine.samples.user_indices[user] for user in cases.events.user_ids]
        )
        assert not (neighbors[search].user_indices == query_users[:, None]).any()
    count = min(user_count - 1, 20)
    assert neighbors[RTREE].distances == pytest.approx(
        neighbors[SCAN].distances[:, :count], abs=1e-6
    )


def test_rdf_without_categories_suggests_the_catalog_flag(forebay, files, tmp_path):
    with pytest.raises(SystemExit, match="needs item categories: give --catalog"):
        forebay("reproduce", "rdf", files[0], "--out", tmp_path)


def test_rdf_runs_when_a_fold_has_no_profiles(forebay, tmp_path):
    (events := tmp_path / "events.csv").write_text("user,item\na,1\na,2\na,3\nb,2\nb,3\n")
    (items := tmp_path / "items.csv").write_text("item,category\n1,Tea\n")
    report = forebay("reproduce", "rdf", events, "--catalog", items, "--out", tmp_path)
    assert [row["Lists"] for row in parse_tables(report)["All"]] == ["5"] * 5
