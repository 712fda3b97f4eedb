"""`forebay rebuild`: copy the user state to a new deployment."""

import argparse
import asyncio
import shlex

import msgspec

from forebay.errors import print_stderr
from forebay.settings import Settings, collect_settings
from models.config import UserStateConfig
from models.errors import ForebayError
from streams.kafka.connection import Connection
from streams.kafka.topics import TopicsConfig

CONFIG_CLASSES = (Connection, UserStateConfig, TopicsConfig)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--to",
        required=True,
        metavar="NEW_NAME",
        help="The name of the copy. Sizes that are not given stay as they were.",
    )


def run_command(args: argparse.Namespace, settings: Settings) -> None:
    from streams.admin.rebuild import rebuild_deployment
    from streams.config.worker import check_record_size
    from streams.kafka.manifest import read_manifest
    from streams.messages.config import InputConfig

    source = settings.build_config(Connection)
    target_name = collect_settings([Connection])["name"].parse_value(args.to, "--to")
    target = msgspec.structs.replace(source, name=target_name)
    manifest = read_manifest(source)
    sizes = msgspec.structs.asdict(settings.build_config(UserStateConfig))
    if manifest:
        stored_sizes = manifest.record_config.items()
        sizes |= {name: size for name, size in stored_sizes if not settings.is_set(name)}
    try:
        user_state_config = UserStateConfig(**sizes)
        check_record_size(user_state_config, InputConfig())
    except ValueError as error:
        raise ForebayError(str(error)) from None
    topics_config = settings.build_config(TopicsConfig)
    if manifest and topics_config.partitions is None:
        topics_config = msgspec.structs.replace(topics_config, partitions=manifest.partition_count)

    result = asyncio.run(rebuild_deployment(source, target, user_state_config, topics_config))
    flags = ["--broker", target.broker, "--name", target_name, "--data-dir", f"{target_name}-data"]
    flags += [arg for name, value in sizes.items() for arg in (f"--{name}", str(value))]
    flags += [arg for topic in result.source_topics for arg in ("--source-topic", topic)]
    summary = f"Copied to {result.partition_count} partitions."
    print_stderr(f"{summary} Start workers with your other settings and:")
    print(shlex.join(["forebay", "worker", *flags]))
