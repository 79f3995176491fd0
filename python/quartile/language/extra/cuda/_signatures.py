"""The overloads of each function of libdevice, by the name that Triton gives it."""

from __future__ import annotations

from collections.abc import Iterator

from ..._types import dtype, float32, float64, int32, int64, uint32, uint64

_TYPES = {"f": float32, "d": float64, "i": int32, "u": uint32, "l": int64, "w": uint64}

#: The symbols are `namef` and `name`. In a signature, `x` is float32 or float64.
_AS_IN_C = {
    "x>x": """
        acos acosh asin asinh atan atanh cbrt ceil cos cosh cospi cyl_bessel_i0 cyl_bessel_i1 erf
        erfc erfcinv erfcx erfinv exp exp10 exp2 expm1 floor j0 j1 lgamma log log10 log1p log2 logb
        nearbyint normcdf normcdfinv rcbrt rint round rsqrt sin sinh sinpi sqrt tan tanh tgamma
        trunc y0 y1""",
    "xx>x": "atan2 copysign fdim fmod hypot nextafter pow remainder rhypot",
    "xxx>x": "fma norm3d rnorm3d",
    "xxxx>x": "norm4d rnorm4d",
    "ix>x": "jn yn",
    "xi>x": "ldexp scalbn",
    "x>i": "ilogb",
    "x>l": "llrint llround",
}

#: The symbol is the name. Unsigned results come as signed ones, as they do in Triton.
_SINGLE = {
    "f>f": """
        fast_cosf fast_exp10f fast_expf fast_log10f fast_log2f fast_logf fast_sinf fast_tanf
        fast_tanhf saturatef""",
    "ff>f": "fast_powf",
    "f>i": "finitef float_as_int float_as_uint",
    "i>f": "int_as_float",
    "u>f": "uint_as_float",
    "d>d": "rcp64h",
    "d>i": "double2hiint double2loint isfinited",
    "d>l": "double_as_longlong",
    "l>d": "longlong_as_double",
    "i>d": "int2double_rn",
    "u>d": "uint2double_rn",
    "ii>d": "hiloint2double",
    "iii>i": "byte_perm",
}

_IRREGULAR = {
    "abs": {"i>i": "abs", "l>l": "llabs", "f>f": "fabsf", "d>d": "fabs"},
    "brev": {"i>i": "brev", "l>l": "brevll"},
    "clz": {"i>i": "clz", "l>i": "clzll"},
    "fast_dividef": {"ff>f": "fast_fdividef"},
    "ffs": {"i>i": "ffs", "l>i": "ffsll"},
    "hadd": {"ii>i": "hadd", "uu>u": "uhadd"},
    "isinf": {"f>i": "isinff", "d>i": "isinfd"},
    "isnan": {"f>i": "isnanf", "d>i": "isnand"},
    "mul24": {"ii>i": "mul24", "uu>u": "umul24"},
    "mulhi": {"ii>i": "mulhi", "uu>u": "umulhi", "ll>l": "mul64hi", "ww>w": "umul64hi"},
    "popc": {"i>i": "popc", "l>i": "popcll"},
    "pow": {"fi>f": "powif", "di>d": "powi"},
    "rhadd": {"ii>i": "rhadd", "uu>u": "urhadd"},
    "rsqrt_rn": {"f>f": "frsqrt_rn"},
    "sad": {"iiu>i": "sad", "uuu>u": "usad"},
    "signbit": {"f>i": "signbitf", "d>i": "signbitd"},
}

#: These come in each of the four roundings.
_ARITHMETIC = {"x>x": "rcp sqrt", "xx>x": "add div mul sub"}
_CONVERSIONS = {
    "d>f": "double2float",
    "d>i": "double2int double2uint",
    "d>l": "double2ll double2ull",
    "f>i": "float2int float2uint",
    "f>l": "float2ll float2ull",
    "i>f": "int2float",
    "u>f": "uint2float",
    "l>f": "ll2float",
    "w>f": "ull2float",
    "l>d": "ll2double",
    "w>d": "ull2double",
}


def _entries(table: dict[str, str]) -> Iterator[tuple[str, str]]:
    return ((name, signature) for signature, names in table.items() for name in names.split())


def _overloads() -> Iterator[tuple[str, str, str]]:
    """Each as its name, its signature and its symbol."""
    for name, signature in _entries(_AS_IN_C):
        yield name, signature.replace("x", "f"), f"{name}f"
        yield name, signature.replace("x", "d"), name
    for name, signature in _entries(_SINGLE):
        yield name, signature, name
    for name, symbols in _IRREGULAR.items():
        yield from ((name, signature, symbol) for signature, symbol in symbols.items())
    for rounding in ("_rn", "_rz", "_rd", "_ru"):
        yield f"fma{rounding}", "fff>f", f"fmaf{rounding}"
        yield f"fma{rounding}", "ddd>d", f"fma{rounding}"
        for name, signature in _entries(_ARITHMETIC):
            for letter in "fd":
                yield name + rounding, signature.replace("x", letter), letter + name + rounding
        for name, signature in _entries(_CONVERSIONS):
            yield name + rounding, signature, name + rounding


def list_functions() -> dict[str, dict[tuple[dtype, ...], tuple[str, dtype]]]:
    functions: dict[str, dict[tuple[dtype, ...], tuple[str, dtype]]] = {}
    for name, signature, symbol in _overloads():
        *arguments, result = (_TYPES[letter] for letter in signature.replace(">", ""))
        functions.setdefault(name, {})[tuple(arguments)] = f"__nv_{symbol}", result
    return functions
