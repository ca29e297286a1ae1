"""`ros2 launch PACKAGE FILE [NAME:=VALUE ...]`, over the real launch library."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from ros2cli.command import CommandExtension


class LaunchCommand(CommandExtension):
    """Run a launch file."""

    def add_arguments(self, parser: ArgumentParser, cli_name: str) -> None:
        parser.add_argument("package")
        parser.add_argument("file")
        parser.add_argument("arguments", nargs="*", metavar="NAME:=VALUE")

    def main(self, *, parser: ArgumentParser, args: Namespace) -> int:
        from ament_index_python import PackageNotFoundError, get_package_share_directory
        from launch import LaunchDescription, LaunchService
        from launch.actions import IncludeLaunchDescription
        from launch.launch_description_sources import AnyLaunchDescriptionSource

        try:
            path = Path(get_package_share_directory(args.package)) / "launch" / args.file
        except PackageNotFoundError:
            parser.error(f"package {args.package!r} not found")
        if malformed := [word for word in args.arguments if ":=" not in word]:
            parser.error(f"malformed launch argument {malformed[0]!r}, expected NAME:=VALUE")
        pairs = [word.split(":=", 1) for word in args.arguments]
        service = LaunchService(argv=args.arguments)
        include = IncludeLaunchDescription(AnyLaunchDescriptionSource(str(path)), launch_arguments=pairs)
        service.include_launch_description(LaunchDescription([include]))
        return service.run()
