"""Random sampling, and option pricing."""

import numpy as np

from .case import Case
from .parameters import floats, integers, output
from .sizes import Scale

i32, f32 = np.int32, np.float32

_UNIFORM = """
    // In (0, 1], so that its logarithm is finite.
    float uniform(uint *state) {
        *state = *state * 1664525u + 1013904223u;
        return ((*state >> 8) + 1) * 0x1p-24f;
    }"""


def pi(scale: Scale) -> Case:
    n = scale.extent(1 << 15, 1 << 22)
    return Case(
        {
            "hits": output(n, "int"),
            "seeds": integers(n, 1 << 32, "uint"),
            "samples": i32(scale.fixed(256, odd=255)),
            "n": i32(n),
        },
        (n,),
        (64,),
        """
        int i = get_global_id(0), inside = 0;
        if (i >= n) return;
        uint state = seeds[i];
        for (int j = 0; j < samples; j++) {
            float x = uniform(&state), y = uniform(&state);
            if (x*x + y*y <= 1) inside++;
        }
        hits[i] = inside;""",
        _UNIFORM,
    )


def option_paths(scale: Scale) -> Case:
    """An Asian call that is knocked out when the price reaches a ceiling."""
    n, steps = scale.extent(8192, 1 << 22), scale.fixed(64, odd=63)
    return Case(
        {
            "payoff": output(n),
            "seeds": integers(n, 1 << 32, "uint"),
            "spot": f32(100),
            "strike": f32(100),
            "ceiling": f32(130),
            "rate": f32(0.03),
            "sigma": f32(0.2),
            "dt": f32(1 / steps),
            "steps": i32(steps),
            "n": i32(n),
        },
        (n,),
        (64,),
        """
        int i = get_global_id(0);
        if (i >= n) return;
        uint state = seeds[i];
        float price = spot, sum = 0;
        for (int j = 0; j < steps; j++) {
            float radius = sqrt(-2 * log(uniform(&state)));
            float normal = radius * cos(2 * M_PI_F * uniform(&state));
            price *= exp((rate - 0.5f * sigma * sigma) * dt + sigma * sqrt(dt) * normal);
            if (price >= ceiling) { payoff[i] = 0; return; }
            sum += price;
        }
        payoff[i] = exp(-rate * dt * steps) * fmax(sum / steps - strike, 0.0f);""",
        _UNIFORM,
    )


def black_scholes(scale: Scale) -> Case:
    n = scale.extent(1 << 20, 25_000_000)
    return Case(
        {
            "call": output(n),
            "put": output(n),
            "spot": floats(n, 70, 130),
            "strike": floats(n, 70, 130),
            "years": floats(n, 0.25, 5),
            "rate": f32(0.03),
            "sigma": f32(0.3),
            "n": i32(n),
        },
        (n,),
        (128,),
        """
        int i = get_global_id(0);
        if (i >= n) return;
        float spread = sigma * sqrt(years[i]), discounted = strike[i] * exp(-rate * years[i]);
        float d1 = (log(spot[i] / strike[i]) + (rate + 0.5f * sigma * sigma) * years[i]) / spread;
        call[i] = spot[i] * normal_cdf(d1) - discounted * normal_cdf(d1 - spread);
        put[i] = call[i] - spot[i] + discounted;""",
        """
        float normal_cdf(float d) {
            float t = 1 / (1 + 0.2316419f * fabs(d));
            float series = t * (0.31938153f + t * (-0.35656378f + t * (1.7814779f
                         + t * (-1.821256f + t * 1.3302744f))));
            float tail = 0.39894228f * exp(-0.5f * d * d) * series;
            return d > 0 ? 1 - tail : tail;
        }""",
    )


KERNELS = pi, option_paths, black_scholes
