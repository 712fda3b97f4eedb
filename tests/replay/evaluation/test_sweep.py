import json

import pytest

from tests.replay.evaluation.logs import generate_clustered_events, write_files


def test_reported_size_is_the_smallest_within_two_percent(forebay, tmp_path):
    events, _ = write_files(tmp_path, *generate_clustered_events(user_count=80, sequence_length=30))
    plot = tmp_path / "plots" / "sweep.png"
    result = json.loads(forebay("evaluate", events, "--recent", 1, "--plot", plot, "--json"))
    by_size = {run["reservoir"]: run for run in result["sweep"]}
    assert list(by_size) == [0, 5, 10, 20, 30]
    assert by_size[0]["sample_share"] == pytest.approx(1 / 29)
    assert by_size[30]["sample_share"] == 1
    acceptable_sizes = [
        size for size, run in by_size.items() if run["ndcg"] >= 0.98 * by_size[30]["ndcg"]
    ]
    assert result["smallest_reservoir"] == acceptable_sizes[0] > 0
    assert plot.read_bytes().startswith(b"\x89PNG")
    assert f"--reservoir {acceptable_sizes[0]}\n" in forebay(
        "evaluate", events, "--recent", 1, "--sweep"
    )


def test_unwritable_plot_path_fails_before_the_evaluation(forebay, files):
    with pytest.raises(SystemExit, match="cannot write to the directory"):
        forebay("evaluate", "no-such-file.csv", "--plot", files[0] / "sweep.png")
