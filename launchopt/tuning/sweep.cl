/* Inputs for a built-in, and the comparison of its results. */

ulong lo_mix(ulong x)
{
    x = (x ^ x >> 31) * 0x9e3779b97f4a7c15ul;
    x = (x ^ x >> 29) * 0xd1342543de82ef95ul;
    return x ^ x >> 32;
}

/* A float's bits, from the top down. Half of the 2^26 inputs run through every exponent in order.
   The rest put unlike neighbours in one vector: some of any size, some near one, some special. */
ulong lo_bits(ulong i, int operand, int exponent)
{
    ulong noise = lo_mix(i * 64 + operand + 1), sign = noise & 1ul << 63;
    if (i >> 25)
        return operand ? noise : i << 39 | noise >> 25;
    if (noise % 61 == 0)
        return sign | (noise & 256 ? ((1ul << exponent) - 1) << (63 - exponent) : 0);
    if (i >> 23 == 0)
        return noise;
    ulong near_one = (1ul << (exponent - 1)) - 9 + (noise & 15);
    return sign | near_one << (63 - exponent) | noise << 1 >> (exponent + 1);
}

#define LO_COMPARE(T, BITS)                                                           \
    kernel void compare(global T *a, global T *b, global int *differs)                \
    {                                                                                 \
        size_t i = get_global_id(0);                                                  \
        if (as_##BITS(a[i]) != as_##BITS(b[i]) && (a[i] == a[i] || b[i] == b[i]))     \
            *differs = 1;                                                             \
    }
