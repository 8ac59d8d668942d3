// The arithmetic that all three forms of a sample share.

#define BINS 256

// Values outside [0, 1) fall in no bin.
static inline int bin_of(float value) { return convert_int_rtn(value * BINS); }

// `sum`, plus the pull of `other` on `me`. The fourth component is the mass.
static inline float4 add_pull(float4 sum, float4 me, float4 other) {
    float x = other.x - me.x, y = other.y - me.y, z = other.z - me.z;
    float inverse = rsqrt(0.01f + x * x + y * y + z * z);
    float scale = other.w * inverse * inverse * inverse;
    return (float4)(sum.x + scale * x, sum.y + scale * y, sum.z + scale * z, 0);
}
