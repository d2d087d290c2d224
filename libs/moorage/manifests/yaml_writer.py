"""YAML that kubectl reads back as it was meant."""

import re
from collections.abc import Iterable

import yaml

# PyYAML would leave some of these bare, such as y, 1e3, 08 and 0o7, and kubectl would not take them for text.
_NOT_TEXT = re.compile(r"[yYnN]|[-+]?(0[xXoObB][0-9a-fA-F_]+|[0-9_.]+([eE][-+]?[0-9_]+)?)")
_WIDTH = 2**30


class _Dumper(yaml.CSafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True


def _text(dumper: _Dumper, text: str) -> yaml.ScalarNode:
    style = None
    if _NOT_TEXT.fullmatch(text) or not text.replace("\n", "").isprintable():
        style = '"'
    elif "\n" in text:
        style = "|"
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _text)


def write_yaml(documents: Iterable[object]) -> str:
    return yaml.dump_all(documents, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=_WIDTH)
