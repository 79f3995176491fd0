"""What each function of libdevice should give, from NumPy, the C library and exact arithmetic."""

import ctypes
import ctypes.util
import math
import operator
import statistics
from fractions import Fraction

import numpy as np

_LIBM = ctypes.CDLL(ctypes.util.find_library("m"))


def _from_c(name, *types):
    function = _LIBM[name]
    function.argtypes, function.restype = types or [ctypes.c_double], ctypes.c_double
    return np.vectorize(function, otypes=[float])


_erfc = _from_c("erfc")


@np.vectorize
def _normal_quantile(p):
    return statistics.NormalDist().inv_cdf(p) if 0 < p < 1 else math.nan


def _erfinv(y):
    # A step of Newton's method brings back the bits of a small `y` that the sum loses.
    x = np.copysign(_normal_quantile((1 - abs(y)) / 2) / 2**0.5, y)
    step = (_from_c("erf")(x) - y) * np.exp(x * x) * math.sqrt(math.pi) / 2
    return np.where(abs(y) < 0.5, x - step, x)


def _bessel_i(order):
    terms = [(2 * k + order, math.factorial(k) * math.factorial(k + order)) for k in range(60)]
    return lambda x: sum((x / 2) ** power / float(divisor) for power, divisor in terms)


def _norm(*sides):
    return np.sqrt(sum(side * side for side in sides))


def _of_half_turns(function):
    return lambda x: function(np.pi * (x - 2 * np.rint(x / 2)))


#: Of float64 or integers, and right to some units in the last place of float64.
APPROXIMATE = {
    **{
        name: _from_c(name)
        for name in """acos acosh asin asinh atan atanh cbrt cos cosh erf erfc exp exp10 exp2 expm1
        j0 j1 lgamma log log10 log1p log2 sin sinh sqrt tan tanh tgamma y0 y1""".split()  # noqa: SIM905
    },
    "atan2": np.arctan2,
    "cospi": _of_half_turns(np.cos),
    "cyl_bessel_i0": _bessel_i(0),
    "cyl_bessel_i1": _bessel_i(1),
    "erfcinv": lambda y: -_normal_quantile(y / 2) / 2**0.5,
    "erfcx": lambda x: np.exp(x * x) * _erfc(x),
    "erfinv": _erfinv,
    "fast_dividef": np.divide,
    "fast_powf": lambda x, y: np.exp2(y * np.log2(x)),
    "jn": _from_c("jn", ctypes.c_int, ctypes.c_double),
    "normcdf": lambda x: _erfc(-x / 2**0.5) / 2,
    "normcdfinv": _normal_quantile,
    "pow": np.power,
    "rcbrt": lambda x: 1 / np.cbrt(x),
    "rcp64h": lambda x: 1 / x,
    "rsqrt": lambda x: x**-0.5,
    "sinpi": _of_half_turns(np.sin),
    "yn": _from_c("yn", ctypes.c_int, ctypes.c_double),
    **dict.fromkeys(["hypot", "norm3d", "norm4d"], _norm),
    **dict.fromkeys(["rhypot", "rnorm3d", "rnorm4d"], lambda *sides: 1 / _norm(*sides)),
}
for _name in ("cos", "exp", "exp10", "log", "log10", "log2", "sin", "tan", "tanh"):
    APPROXIMATE[f"fast_{_name}f"] = APPROXIMATE[_name]


def _on_integers(function):
    """`function` gets the width and Python's integers."""
    return lambda *arrays: [
        function(arrays[0].itemsize * 8, *row)
        for row in zip(*(array.tolist() for array in arrays), strict=True)
    ]


def _bits(width, x):
    return format(x % (1 << width), f"0{width}b")


def _permute(width, x, y, selector):
    source = (x % 2**32 | y % 2**32 << 32).to_bytes(8, "little")
    return int.from_bytes(bytes(source[selector >> 4 * i & 7] for i in range(4)), "little")


def _low_24(x):
    return (x << 8 >> 8).astype(np.int64)


def _as(dtype):
    return lambda x: x.view(dtype)


def _round_half_away(x):
    return np.trunc(x) + np.trunc(2 * (x - np.trunc(x)))


#: Of arrays in the arguments' own types, and right to the bit.
EXACT = {
    "abs": np.abs,
    "brev": _on_integers(lambda width, x: int(_bits(width, x)[::-1], 2)),
    "byte_perm": _on_integers(_permute),
    "ceil": np.ceil,
    "clz": _on_integers(lambda width, x: (_bits(width, x) + "1").index("1")),
    "copysign": np.copysign,
    "double2hiint": lambda x: x.view(np.int64) >> 32,
    "double2loint": _as(np.int64),
    "double_as_longlong": _as(np.int64),
    "fdim": lambda x, y: np.maximum(x - y, 0),
    "ffs": _on_integers(lambda width, x: (x & -x).bit_length()),
    "finitef": np.isfinite,
    "float_as_int": _as(np.int32),
    "float_as_uint": _as(np.int32),
    "floor": np.floor,
    "fmod": np.fmod,
    "hadd": _on_integers(lambda width, x, y: (x + y) >> 1),
    "hiloint2double": lambda high, low: np.stack([low, high], 1).view(np.float64)[:, 0],
    "ilogb": lambda x: np.frexp(x)[1] - 1,
    "int_as_float": _as(np.float32),
    "isfinited": np.isfinite,
    "isinf": np.isinf,
    "isnan": np.isnan,
    "ldexp": np.ldexp,
    "llrint": lambda x: np.rint(x).astype(np.int64),
    "llround": lambda x: _round_half_away(x).astype(np.int64),
    "logb": lambda x: np.frexp(x)[1] - 1.0,
    "longlong_as_double": _as(np.float64),
    "mul24": lambda x, y: _low_24(x) * _low_24(y),
    "mulhi": _on_integers(lambda width, x, y: x * y >> width),
    "nearbyint": np.rint,
    "nextafter": np.nextafter,
    "popc": _on_integers(lambda width, x: _bits(width, x).count("1")),
    "remainder": np.vectorize(math.remainder),
    "rhadd": _on_integers(lambda width, x, y: (x + y + 1) >> 1),
    "rint": np.rint,
    "round": _round_half_away,
    "sad": _on_integers(lambda width, x, y, z: abs(x - y) + z),
    "saturatef": lambda x: np.clip(x, 0, 1),
    "scalbn": np.ldexp,
    "signbit": np.signbit,
    "trunc": np.trunc,
    "uint_as_float": _as(np.float32),
}


def _root(x):
    return Fraction(math.isqrt(int(x * 4**200)), 2**200) if x >= 0 else None


_OPERATIONS = {
    "add": operator.add,
    "div": operator.truediv,
    "fma": lambda x, y, z: x * y + z,
    "mul": operator.mul,
    "rcp": lambda x: 1 / x,
    "rsqrt": lambda x: _root(1 / x),
    "sqrt": _root,
    "sub": operator.sub,
}
_ROUNDINGS = {"rn": round, "rz": math.trunc, "rd": math.floor, "ru": math.ceil}


def rounded(name, result, arrays):
    """The results of a function such as `add_rz` or `float2int_ru`, from fractions."""
    stem, _, mode = name.partition("_")
    operation = operator.pos if "2" in stem else _OPERATIONS[stem]
    to_whole = _ROUNDINGS[mode or "rn"]

    def compute(*row):
        exact = operation(*map(Fraction, row))
        if exact is None:
            return math.nan
        if result.kind != "f":
            return max(to_whole(exact), 0) if "2u" in stem else to_whole(exact)
        exponent = math.frexp(exact)[1]
        exponent -= abs(exact) < Fraction(2) ** (exponent - 1)
        unit = Fraction(2) ** (exponent - 1 - np.finfo(result).nmant)
        return float(to_whole(exact / unit) * unit)

    return [compute(*row) for row in zip(*(array.tolist() for array in arrays), strict=True)]
