"""Settings of an evaluation."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from models.config import MAX_LIST_SIZE

ProtocolName = Literal["next-item", "holdout", "kfold", "stream"]

FOLD_COUNTS = {"holdout": 10, "kfold": 5}


class EvaluationConfig(Struct, frozen=True):
    protocol: Annotated[
        ProtocolName,
        Meta(
            description="What is held out. next-item: each user's last item. holdout: a random "
            "tenth, in 10 folds. kfold: four fifths of each user's items, in 5 folds. stream: the "
            "last tenth in time, predicted and then learned."
        ),
    ] = "next-item"
    validation: Annotated[
        bool,
        Meta(
            description="Leave the test events out and score on those just before them, to choose "
            "settings without seeing the test."
        ),
    ] = False
    top: Annotated[
        int | None,
        Meta(description="Length of the scored lists: 20 under kfold, otherwise as published."),
    ] = None
    folds: Annotated[
        int, Meta(ge=1, description="Run at most this many folds of holdout or kfold.")
    ] = 10
    stream_steps: Annotated[
        int, Meta(ge=1, description="How many times the model learns during the stream's test.")
    ] = 100
    stream_cases: Annotated[
        int, Meta(ge=1, description="How many of the stream's test events are predicted, at most.")
    ] = 10_000
    split_seed: Annotated[
        int, Meta(ge=0, description="Seed of the folds, and of the choice of stream events.")
    ] = 0

    def __post_init__(self) -> None:
        if self.top is not None and not 1 <= self.top <= MAX_LIST_SIZE:
            raise ValueError(f"--top must be from 1 to {MAX_LIST_SIZE}, not {self.top}")
        if self.validation and self.protocol in FOLD_COUNTS:
            raise ValueError(
                f"--validation needs next-item or stream: under {self.protocol} every event is "
                "tested in some fold"
            )

    def get_list_size(self, default: int) -> int:
        return self.top or (20 if self.protocol == "kfold" else default)
