"""`forebay reproduce`: a paper's experiments on a file, as tables and plots."""

import argparse
from pathlib import Path

from forebay.errors import print_stderr
from forebay.settings import Settings
from models.config import EngineConfig, UserStateConfig
from models.errors import ForebayError
from replay.config import ReaderConfig
from replay.evaluation.config import EvaluationConfig, ProtocolName
from streams.messages.config import InputConfig

CONFIG_CLASSES = (EngineConfig, UserStateConfig, ReaderConfig, InputConfig)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "paper",
        choices=("sampling", "rdf"),
        help="sampling: Aytekin 2018, SIMR against STR. rdf: Weng et al. 2008, neighbour searches.",
    )
    parser.add_argument("file", type=Path, metavar="FILE", help="Events, as for `forebay replay`.")
    parser.add_argument("--catalog", type=Path, metavar="FILE", help="Categories; rdf needs them.")
    parser.add_argument(
        "--out",
        type=Path,
        required=True,
        metavar="DIR",
        help="A directory for the tables and plots.",
    )
    parser.add_argument(
        "--folds", type=int, default=10, metavar="N", help="Run at most N of the paper's folds."
    )
    parser.add_argument(
        "--rtree-lists",
        type=int,
        default=300,
        metavar="N",
        help="The R-tree is slow: score this many of its lists for each fold and profile size. "
        "0 leaves it out. Default: %(default)s",
    )


def run_command(args: argparse.Namespace, settings: Settings) -> None:
    from replay.evaluation import plots
    from replay.evaluation.event_log import read_event_log
    from replay.evaluation.papers.rdf import RdfExperiment
    from replay.evaluation.papers.sampling import SamplingExperiment

    if args.folds < 1 or args.rtree_lists < 0:
        raise ForebayError("--folds must be at least 1, and --rtree-lists at least 0")
    is_rdf = args.paper == "rdf"
    user_state_config = settings.build_config(UserStateConfig)
    engine_config = settings.build_config(EngineConfig)
    protocol: ProtocolName = "kfold" if is_rdf else "holdout"
    config = EvaluationConfig(protocol, folds=args.folds, split_seed=user_state_config.seed)
    plots.prepare_output_directory(args.out, *(["rtree"] if is_rdf else []))
    event_types = settings.build_config(InputConfig).event_types
    log = read_event_log(args.file, settings.build_config(ReaderConfig), args.catalog, event_types)
    experiment = (
        RdfExperiment(log, config, engine_config, args.rtree_lists, print_stderr)
        if is_rdf
        else SamplingExperiment(log, config, user_state_config, engine_config, print_stderr)
    )
    report = "\n\n".join(experiment.run(args.out))
    print(report)
    (args.out / f"{args.paper}.md").write_text(report + "\n", encoding="utf-8")
    print_stderr(f"The tables and plots are in {args.out}.")
