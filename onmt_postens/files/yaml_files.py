"""Reads a YAML file that a person wrote."""

import functools
import itertools
from typing import Any

import yaml

from onmt_postens.errors import InputError
from onmt_postens.files.lines import EncodingError, read_held_blocks
from onmt_postens.files.streams import FilePath

#: Of a file, and of its values with each alias written out.
MAX_CHARACTERS = 1_000_000


class _Loader(yaml.SafeLoader):
    """Refuses a repeated key: PyYAML would keep the last, and a forgotten dash would lose a member."""

    def construct_document(self, node: yaml.Node) -> Any:
        @functools.cache
        def size(node: yaml.Node) -> int:
            if isinstance(node, yaml.ScalarNode):
                return len(node.value) + 1
            is_mapping = isinstance(node, yaml.MappingNode)
            return 1 + sum(map(size, itertools.chain(*node.value) if is_mapping else node.value))

        if size(node) > MAX_CHARACTERS:
            raise ValueError(f"its aliases make it longer than the limit of {MAX_CHARACTERS:,} characters")
        return super().construct_document(node)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise yaml.MarkedYAMLError(
                        problem=f"{key.value} is given twice", problem_mark=key.start_mark
                    )
                seen.add(key.value)
        return super().construct_mapping(node, deep)


def read_yaml(path: FilePath) -> Any:
    return parse_yaml(read_yaml_text(path), path)


def read_yaml_text(path: FilePath) -> str:
    try:
        return "\n".join(itertools.chain.from_iterable(read_held_blocks(path, None, MAX_CHARACTERS)))
    except EncodingError as error:
        raise InputError(f"{error.problem}; save the file as UTF-8") from None


def parse_yaml(text: str, path: FilePath) -> Any:
    try:
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        hint = " It holds a no-break space, which YAML does not take for a space." if "\xa0" in text else ""
        raise InputError(f"{path}, line {line}: not valid YAML: {error.problem}.{hint}") from error
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise InputError(f"{path}: not valid YAML: {' '.join(str(error).split())}.") from error
