"""`forebay evaluate`: offline quality metrics on a file, optionally for each reservoir size."""

import argparse
import json
from pathlib import Path

from forebay.errors import print_stderr
from forebay.settings import Settings
from models.config import EngineConfig, UserStateConfig
from replay.config import ReaderConfig
from replay.evaluation.config import EvaluationConfig
from streams.messages.config import InputConfig

CONFIG_CLASSES = (EvaluationConfig, EngineConfig, UserStateConfig, ReaderConfig, InputConfig)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE", help="Events, as for `forebay replay`.")
    parser.add_argument(
        "--catalog", type=Path, metavar="FILE", help="Titles, categories and attributes."
    )
    parser.add_argument(
        "--placements", type=Path, metavar="FILE", help="A TOML file of placements to apply."
    )
    parser.add_argument("--placement", metavar="NAME", help="The one to score, if not default.")
    parser.add_argument(
        "--param",
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="The value of :NAME in its rules. Repeatable.",
    )
    parser.add_argument("--json", action="store_true", help="Write the result as JSON.")
    parser.add_argument(
        "--sweep",
        action="store_true",
        help="Try reservoir sizes, and name the smallest that loses under 2%% of NDCG.",
    )
    parser.add_argument(
        "--plot", type=Path, metavar="PNG", help="Sweep, and plot quality against memory."
    )


def run_command(args: argparse.Namespace, settings: Settings) -> None:
    from replay.evaluation import plots
    from replay.evaluation.evaluate import Evaluation, run_evaluation
    from replay.evaluation.event_log import read_event_log
    from replay.evaluation.rules import load_rules
    from replay.evaluation.sweep import Sweep, run_sweep

    config = settings.build_config(EvaluationConfig)
    user_state_config = settings.build_config(UserStateConfig)
    engine_config = settings.build_config(EngineConfig)
    event_types = settings.build_config(InputConfig).event_types
    rules = load_rules(args.placements, args.placement, args.param)
    if args.plot:
        plots.prepare_output_directory(args.plot.parent)
    log = read_event_log(args.file, settings.build_config(ReaderConfig), args.catalog, event_types)
    result: Evaluation | Sweep
    if args.sweep or args.plot:
        result = run_sweep(log, config, user_state_config, engine_config, print_stderr, rules)
    else:
        result = run_evaluation(log, config, user_state_config, engine_config, rules)
    print(json.dumps(result.to_json()) if args.json else result)
    if args.plot and isinstance(result, Sweep):
        result.save_plot(args.plot)
