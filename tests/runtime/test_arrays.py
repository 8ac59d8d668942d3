"""What launchopt remembers for pyopencl.array changes no answer, warning or error."""

PROGRAM = """
    import itertools, operator, warnings
    import pyopencl.array as cla

    q = cl.CommandQueue(context := cl.create_some_context(False))
    ones = cla.to_device(q, np.ones(8, np.float32))
    ones + ones
    print(cla.Array._div.__code__.co_filename, file=sys.stderr)

    def show(function, *args, **kwargs):
        for _ in range(2):  # the second answer is the remembered one
            with warnings.catch_warnings(record=True) as said:
                warnings.simplefilter("always")
                warnings.simplefilter("ignore", cl.CompilerWarning)  # only a first build warns
                try:
                    found = function(*args, **kwargs)
                except Exception as error:
                    found = error
            if isinstance(found, cla.Array):
                kept = {k: v for k, v in vars(found).items() if k not in ("base_data", "events")}
                same = kept.pop("queue") == q, kept.pop("context") == context
                found = type(found).__name__, kept, same, found.base_data and found.base_data.size
            elif isinstance(found, np.dtype):
                found = found.char, found.str, found.metadata
            print(repr(found), [str(each.message) for each in said])

    class Mine(cla.Array):
        def __init__(self, *args, **kwargs):
            super().__init__(*args, **kwargs)
            self.mine = True

    dtypes = [*map(np.dtype, [*"bBilqfdF", ">f4", "f,i"]), np.dtype("f", metadata=dict(unit="m"))]
    shapes = [8, (8,), 8.0, (8.0,), 1, True, (1,), (True,), (np.int64(8),), [2, 4], (2, 4), (), 0]
    places, kinds = [q, context, None, "q"], [*dtypes, np.float32, float, "f", object]
    for place, shape, dtype, order in itertools.product(places, [*shapes, -1], kinds, "CFX"):
        show(cla.Array, place, shape, dtype, order)
    for strides in [(4, 8), (4.0, 8), [4, 8], (16, 4), 4]:
        show(cla.Array, q, (2, 4), np.float32, strides=strides)
    arrays = [*(cla.Array(q, 8, dtype) for dtype in dtypes), Mine(q, (2, 4), np.float32, "F")]
    for each in arrays:
        show(each.__getitem__, slice(1, None, 2))
        for dtype in (None, each.dtype, np.dtype("d")):
            show(each._new_like_me, dtype)
    scalars = [1, 0, 1000, 10**30, 1.5, 1e300, 0.0, 1j, True, np.float64(1), np.int8(0), "f"]
    for left, right, where in itertools.product(arrays, arrays + scalars, [q, None]):
        show(cla._get_common_dtype, left, right, where)
        show(cla._get_truedivide_dtype, left, right, where)

    def values(operation, left, right):
        return operation(left.copy() if left.flags.forc else left, right).get().tolist()

    counts = cla.to_device(q, np.arange(1, 9, dtype=np.int32))
    others = [ones[:4], ones[::2], cla.sum(ones), ones.with_queue(cl.CommandQueue(context))]
    operations = [operator.imul, operator.truediv]
    rights = [ones, counts, *others, 3, 2**40, 0.1, np.float32(0.1), "f"]
    for case in itertools.product(operations, [ones, counts, others[1]], rights):
        show(values, *case)
    cla.ARRAY_KERNEL_EXEC_HOOK = lambda kernel, *a, **k: print("hook") or kernel(*a, **k)
    print(((2 * ones + ones) / ones)[2:].get())
"""


def test_types_and_layouts_are_as_stock(user):
    ours, stock = user.run(PROGRAM, MODE="cached"), user.run(PROGRAM, LAUNCHOPT=None)
    assert "arrays.py" in ours.err and "arrays.py" not in stock.err
    assert ours.out.splitlines() == stock.out.splitlines()
