"""One spelling for the many ways in which a version, a count or a GPU's name is written."""

import re

from gpumatrix.model.versions import cuda_build, cudnn_version

_COUNTS = {
    1: ("one", "single", "lone", "sole", "only", "单", "一"),
    2: ("two", "dual", "both", "pair of", "couple of", "twin", "second", "两", "双"),
    3: ("three", "trio of", "三"),
    4: ("four", "quad", "四"),
    5: ("five",),
    6: ("six", "half a dozen", "六"),
    7: ("seven",),
    8: ("eight", "八"),
    9: ("nine",),
    10: ("ten",),
    12: ("twelve", "dozen"),
    16: ("sixteen",),
    24: ("twenty-four",),
    32: ("thirty-two",),
    64: ("sixty-four",),
}
_WORDS = {word: count for count, words in _COUNTS.items() for word in words}
_NUMBER = re.compile(rf"(?<![a-wyz\d])(?:\d+|{'|'.join(_WORDS)})(?![a-wyz\d])")


def spelled(name: str, value: str) -> str:
    """A value as people write it, from the forms that programs print."""
    if name == "gpu_count":
        return str(_count(" ".join(value.lower().split())))
    value = " ".join(re.sub(r"[,.] |。|,(?=\d)|\s+\W?define \w+\s+", ".", value).split())
    if name == "build":
        return value.lower() if value.lower() in ("rocm", "xpu") else "cpu"
    if name == "driver" and value.count(".") == 3:  # Windows' 32.0.15.6094 is 560.94
        return f"{value[-6]}{value[-4:-2]}.{value[-2:]}"
    if not value.isdecimal() or len(value) < 2:
        return value
    number = int(value)
    match name:
        case "cuda" | "driver_cuda" if number >= 1000:
            return f"{number // 1000}.{number % 1000 // 10}"
        case "cuda" if number >= 80:
            return cuda_build(f"cu{value}")
        case "cudnn" | "cudnn_compiled":
            return cudnn_version(number)
        case "capability":
            return f"{number // 10}.{number % 10}"
        case "torch" if len(value) > 2 and value[1:] not in ("10", "11", "12", "13"):
            return f"{value[0]}.{value[1:-1]}.{value[-1]}"
        case "python" | "torch" | "extension_torch":
            return f"{value[0]}.{value[1:]}"
    return value


def _count(text: str) -> int:
    """The indexes "0,2" are 2 GPUs, and "2 RTX 3090 nodes with 8" are 16."""
    if re.fullmatch(r"cuda:0|\d+(, ?\d+)+", text):
        return text.count(",") + 1
    first, *rest = (_WORDS.get(word) or int(word) for word in _NUMBER.findall(text))
    return first * rest[-1] if rest else first


def fullness(name: str, value: str, of: str) -> tuple[int, ...]:
    """A key that sorts the fuller spellings of one value last, and any other value first."""
    if name == "gpu":
        short, full = _model(of), _model(value)
        is_same = re.search(rf"\b{' ?'.join(short)}\b", " ".join(full))
        return (len("".join(full)), len(value)) if is_same else ()
    fuller = re.escape(of).replace(r"\+", r"(\.\d+)?\+") + r"([.+-]|a0|$)"
    return (len(value),) if re.match(fuller, value) else ()


def _model(gpu: str) -> list[str]:
    """The same for "Tesla V100-SXM2" and "v100 sxm2"."""
    return re.findall(r"[a-z]+|\d+", re.sub("nvidia|geforce|tesla", "", gpu.lower()))
