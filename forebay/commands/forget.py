"""`forebay forget`: send erasure requests."""

import argparse

import msgspec

from forebay.errors import print_stderr
from forebay.settings import Settings
from models.errors import ForebayError
from streams.kafka.connection import Connection

CONFIG_CLASSES = (Connection,)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("users", nargs="+", metavar="USER", help="The id of a user to erase.")
    parser.add_argument(
        "--wait", action="store_true", help="Return once the model and every list are rid of them."
    )
    parser.add_argument(
        "--timeout", type=float, metavar="S", help="With --wait, fail after this many seconds."
    )


def run_command(args: argparse.Namespace, settings: Settings) -> None:
    from streams.kafka.admin_client import require_topics
    from streams.kafka.producer import produce_messages
    from streams.messages.type_names import FORGET
    from streams.messages.validation import ValidationError, validate_id
    from streams.monitoring.barrier import wait_until_reflected

    try:
        user_ids = [validate_id(user, "user") for user in args.users]
    except ValidationError as error:
        raise ForebayError(error.detail) from None
    connection = settings.build_config(Connection)
    topic = connection.get_topic("interactions")
    # Creating the topic here would make a mistyped --name succeed without erasing any user.
    require_topics(connection.connect_admin(), [topic])
    messages = [(user, msgspec.json.encode({"user": user, "type": FORGET})) for user in user_ids]
    produce_messages(connection, topic, messages)
    if args.wait:
        wait_until_reflected(connection, args.timeout)
        print_stderr("Erased.")
    else:
        print_stderr("Kafka has the request. `forebay status --wait` returns once it is done.")
