"""Start and stop Kafka and Redis on loopback, or run the demo on a temporary pair."""

import argparse
import signal
import sys
from pathlib import Path
from typing import NoReturn

from deploy.local import KafkaServer, LaunchError, Missing, RedisServer, programs
from deploy.local.demo import demo
from deploy.local.detached import down, up
from deploy.local.kafka import jars

STATE = Path(__file__).parents[2] / ".local"
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def main() -> int:
    args = _parser().parse_args()
    for signal_number in STOP_SIGNALS:
        signal.signal(signal_number, _unwind)
    try:
        match args.command:
            case "up":
                redis = RedisServer(args.state / "redis", args.redis_port)
                up([redis, KafkaServer(args.state / "kafka", args.kafka_port)])
            case "down":
                down([KafkaServer(args.state / "kafka"), RedisServer(args.state / "redis")])
            case "install":
                programs.find("redis-server")
                programs.find("java")
                jars()
            case "demo":
                return demo(args.file)
    except (LaunchError, Missing) as error:
        print(error, file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    return 0


def _unwind(signal_number: int, frame: object) -> NoReturn:
    """Leave through every `finally`, with no further signal to interrupt the clean-up."""
    for later in STOP_SIGNALS:
        signal.signal(later, signal.SIG_IGN)
    raise KeyboardInterrupt if signal_number == signal.SIGINT else SystemExit(128 + signal_number)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m deploy.local", description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    start = commands.add_parser("up", help="start Kafka and Redis in the background")
    start.add_argument("--kafka-port", type=_port, default=9092, help="default: 9092")
    start.add_argument("--redis-port", type=_port, default=6379, help="default: 6379")
    stop = commands.add_parser("down", help="stop what `up` started, and keep the data")
    for command in (start, stop):
        command.add_argument("--state", type=Path, default=STATE, help="default: .local")
    commands.add_parser("install", help="get what the servers need, and start nothing")
    show = commands.add_parser("demo", help="run `stream-nb demo` on temporary servers")
    show.add_argument("file", nargs="?", type=_file, help="labelled events; default: a sample")
    return parser


def _port(text: str) -> int:
    if not (text.isdecimal() and 0 < int(text) < 2**16):
        raise argparse.ArgumentTypeError(f"{text} is not a port number")
    return int(text)


def _file(text: str) -> Path:
    path = Path(text).expanduser()
    if not path.exists():
        raise argparse.ArgumentTypeError(f"{text} does not exist")
    return path


if __name__ == "__main__":
    sys.exit(main())
