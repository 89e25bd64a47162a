import json
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from click.testing import CliRunner

from vulnscan.cli import cli

ROOT = Path(__file__).parents[1]
VULNSCAN = [sys.executable, "-m", "vulnscan"]
PARSER = (ROOT / "examples" / "packet.c").read_text()
CHECK = """\
    if (length > sizeof(record->name) || length > size)
        return -1;
"""
GUARDED = f"""\
int copy_name(struct record *record, const char *data, size_t size)
{{
    size_t length = data[0];
{CHECK}\
    memcpy(record->name, data + 1, length);
    record->length = length;
    return 0;
}}
"""
UNGUARDED = GUARDED.replace(CHECK, "")
DOUBLE_FREE = """\
void release(char *buffer)
{
    free(buffer);
    free(buffer);
}
"""
SINGLE_FREE = DOUBLE_FREE.replace("    free(buffer);\n", "", 1)
RANKING_RULES = ["risky-function", "risky-edit"]
RANKING_ONLY = f"--select={','.join(RANKING_RULES)}"


def generate_functions(name, count=1):
    """Distinct small functions."""
    return "".join(f"int {name}{n}(int value)\n{{\n    return value * {n} + {name}_base;\n}}\n" for n in range(count))


def run_cli(*arguments, code=0, stdin=None):
    result = CliRunner().invoke(cli, [str(argument) for argument in arguments], input=stdin)
    assert result.exit_code == code, result.output
    return result


def get_json_report(*arguments, **options):
    return json.loads(run_cli(*arguments, "--format", "json", **options).stdout)


def list_scored_names(*arguments):
    return sorted(entry["function"] for entry in get_json_report(*arguments, "--all")["functions"])


def get_error_line(*arguments):
    """Runs a command that must fail with status 2 and one line on stderr."""
    (line,) = run_cli(*arguments, code=2).stderr.splitlines()
    return line


def list_imported_modules(*arguments):
    traced = subprocess.run(
        [sys.executable, "-X", "importtime", *VULNSCAN[1:], *arguments], capture_output=True, text=True
    )
    assert traced.returncode == 0, traced.stderr
    return {line.rpartition("|")[2].strip() for line in traced.stderr.splitlines()}


@dataclass
class GitRepo:
    path: Path

    @classmethod
    def init(cls, path, *options):
        path.mkdir(exist_ok=True)
        repo = cls(path)
        repo.git("init", "-q", "-b", "main", *options)
        return repo

    def git(self, *arguments, check=True):
        process = subprocess.run(
            ["git", *map(str, arguments)], cwd=self.path, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )
        assert not check or process.returncode == 0, process.stdout
        return process.stdout.strip()

    def stage(self, files):
        for name, text in files.items():
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            if text is None:
                (self.path / name).unlink()
            else:
                (self.path / name).write_text(text)
        self.git("add", "-A")

    def commit(self, files, message="change"):
        self.stage(files)
        self.git("commit", "-q", "--no-verify", "-m", message)
        return self.git("rev-parse", "HEAD")


def list_flaws(*arguments, **options):
    """The rule, path and line of each finding, without a model."""
    findings = get_json_report(*arguments, "--probe", "none", **options)["findings"]
    return [(finding["rule"], finding["path"], finding["line"]) for finding in findings]
