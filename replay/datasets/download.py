"""Downloads a named public dataset from its publisher."""

from pathlib import Path
from typing import NamedTuple

from replay.files.workspace import FileFormatError, Workspace


class PublicDataset(NamedTuple):
    url: str
    checksum: str
    events_file: str
    catalog_file: str
    attribution: str


PUBLIC_DATASETS = {
    "movielens-1m": PublicDataset(
        url="https://files.grouplens.org/datasets/movielens/ml-1m.zip",
        checksum="sha256:a6898adb50b9ca05aa231689da44c217cb524e7ebd39d264c56e2832f2c54e20",
        events_file="ratings.dat",
        catalog_file="movies.dat",
        attribution="MovieLens 1M, by GroupLens (Harper and Konstan 2015), under the terms at "
        "https://grouplens.org/datasets/movielens/1m/",
    )
}


def download_dataset(workspace: Workspace, dataset: PublicDataset) -> tuple[Path, Path]:
    """Return the paths of the event and catalog files, downloading them unless they are cached."""
    import pooch  # slow to import, and rarely needed

    workspace.log_message(dataset.attribution)
    try:
        files = pooch.retrieve(
            dataset.url, dataset.checksum, path=pooch.os_cache("forebay"), processor=pooch.Unzip()
        )
    except (OSError, ValueError) as error:
        raise FileFormatError(
            f"could not download {dataset.url} ({error}); fetch and unpack it yourself, then pass "
            f"{dataset.events_file} --catalog {dataset.catalog_file}"
        ) from error
    paths = {Path(file).name: Path(file) for file in files}
    return paths[dataset.events_file], paths[dataset.catalog_file]
