/* Makes and compares test data on the device, where it lies. Each work-item takes SPAN words. */

#define SPAN 64
#define CANARY_WORDS 1024

/* GPUs want neighbouring work-items on neighbouring words, and CPUs want runs. */
#ifdef GPU
#define WORD(turn) (turn * get_global_size(0) + get_global_id(0))
#else
#define WORD(turn) (get_global_id(0) * SPAN + turn)
#endif

/* `kind` is 4 or 8 for floats, which get random mantissas under their own signs and exponents,
   and are never zero. It is 1 to invert every bit. */
kernel void scramble(global uint *out, global const uint *in, ulong words, int kind)
{
    for (size_t turn = 0; turn < SPAN; turn++) {
        size_t i = WORD(turn);
        if (i >= words)
            continue;
        uint old = in[CANARY_WORDS + i], noise = (uint)(i + words) * 2654435761u;
        noise = (noise ^ noise >> 15) * 2246822519u;
        noise ^= noise >> 13;
        uint mantissa = kind == 4 ? 0x7fffff : i & 1 ? 0xfffff : ~0u, rest = old & ~mantissa;
        uint half_ = kind == 4 ? 0x3f000000 : i & 1 ? 0x3fe00000 : 0;
        out[CANARY_WORDS + i] = kind == 1 ? ~old : (rest << 1 ? rest : half_) | (noise & mantissa);
    }
}

/* With `floats` set to 4 or 8, a NaN equals any other. */
kernel void compare(global const uint *a, global const uint *b, ulong first, ulong end, int floats,
                    global int *differs)
{
    for (size_t turn = 0; turn < SPAN; turn++) {
        size_t i = first + WORD(turn), top = floats == 8 ? i | 1 : i;
        if (i >= end || a[i] == b[i])
            continue;
        uint infinity = floats == 8 ? 0xffe00000 : 0xff000000;
        if (!floats || top >= end || a[top] << 1 <= infinity || b[top] << 1 <= infinity)
            *differs = 1;
    }
}
