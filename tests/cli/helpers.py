import json
import re

from typer.testing import CliRunner

from reidkit.cli import app


def run_cli(*arguments, exit_code=0):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == exit_code, result.output
    return result


def run_cli_json(*arguments):
    return json.loads(run_cli(*arguments, "--json").stdout)


def get_cli_error(*arguments):
    result = run_cli(*arguments, exit_code=1)
    error = re.sub(r"\ARead .*\n", "", result.stderr)
    assert (result.stdout, error.count("\n")) == ("", 1)
    return error
