"""Which tasks are dropped, which are gathered, and what they store."""

from launchopt.passes.fusion.footprint import EVERYTHING, HOST, MAP, OPAQUE, Footprint, Task, Use
from launchopt.passes.fusion.schedule import reuse, schedule

N = 1024
WHOLE, SIZES = (0, 4 * N), [4 * N] * 8


def task(kind, uses, buffers, **more):
    footprint = Footprint(kind, tuple(uses), (N,), work=4, size=10, **more)
    return Task(footprint, dict(enumerate(buffers)), SIZES, identity=object())


def reading(index, taps=1):
    return Use(index, WHOLE, None, stride=4 * (taps == 1), unit=4, taps=taps, loads=1)


def mapping(out, *inputs, taps=1, masked=False):
    output = Use(0, None, WHOLE, None if masked else WHOLE, 4, 0, 4)
    return task(MAP, [output, *(reading(n + 1, taps) for n in range(len(inputs)))], (out, *inputs))


def reduction(out, source, items=256, taps=1):
    uses = Use(0, None, (0, 64), unit=4), reading(1, taps)
    return task(HOST, uses, (out, source), global_size=(items,), local_size=(4,))


def opaque(out, source):
    return task(OPAQUE, (Use(0, None, EVERYTHING), Use(1, EVERYTHING, None)), (out, source))


def plan(*tasks, dead=(), has_lost=lambda step: False):
    """The places of each step's tasks, and what a fused step stores."""
    steps = schedule(tasks, dead, has_lost)[1]
    return [([tasks.index(each) for each in step.tasks], set(step.stored)) for step in steps]


def test_only_visible_results_are_stored():
    tasks = mapping(1, 0), mapping(2, 1)
    assert plan(*tasks) == [([0, 1], {1, 2})]
    assert plan(*tasks, dead=[1]) == [([0, 1], {2})]
    assert plan(*tasks, dead=[1, 2]) == []


def test_a_task_goes_only_if_all_of_its_result_is_overwritten():
    assert plan(mapping(1, 0), mapping(1, 2)) == [([1], set())]
    assert plan(mapping(1, 0), mapping(1, 2, masked=True)) == [([0, 1], {1})]


def test_a_dead_buffer_is_stored_for_a_later_task():
    assert plan(mapping(1, 0), mapping(2, 1), opaque(3, 1), dead=[1])[0] == ([0, 1], {1, 2})


def test_a_long_reduction_takes_its_maps_in_unless_it_reads_them_many_times():
    assert plan(mapping(1, 0), reduction(2, 1, items=4, taps=256), dead=[1]) == [([0, 1], {2})]
    assert len(plan(mapping(1, 0), reduction(2, 1, items=N, taps=256), dead=[1])) == 2


def test_independent_tasks_share_a_kernel():
    assert plan(mapping(1, 0), mapping(2, 0), mapping(4, 3)) == [([0, 1, 2], {1, 2, 4})]


def test_a_task_passes_only_what_it_does_not_depend_on():
    assert [s[0] for s in plan(mapping(1, 0), opaque(4, 3), mapping(2, 1))] == [[0, 2], [1]]
    assert [s[0] for s in plan(mapping(1, 0), opaque(4, 2), mapping(2, 1))] == [[0], [1], [2]]


def test_maps_run_inside_a_reduction_unless_that_has_lost():
    tasks = mapping(1, 0), mapping(2, 1), reduction(3, 2)
    assert plan(*tasks, dead=[1, 2]) == [([0, 1, 2], {3})]
    assert plan(*tasks, dead=[1, 2], has_lost=lambda step: True) == [([0, 1], {2}), ([2], set())]


def test_a_stencil_recomputes_unless_it_overwrites_what_that_needs():
    assert plan(mapping(1, 0), mapping(2, 1, taps=3), dead=[1]) == [([0, 1], {2})]
    assert [s[0] for s in plan(mapping(1, 0), mapping(0, 1, taps=3))] == [[0], [1]]


def test_independent_reductions_of_one_input_share_a_kernel():
    tasks = reduction(1, 0), opaque(2, 1), reduction(3, 0), reduction(4, 3), reduction(6, 5)
    assert [s[0] for s in plan(*tasks)] == [[0, 2], [1], [3], [4]]


def test_a_task_is_left_to_the_group_that_need_not_store_its_result():
    tasks = mapping(1, 0), mapping(2, 1), mapping(0, 1, 2, taps=3)
    assert plan(*tasks, dead=[2]) == [([0], set()), ([1, 2], {0})]


def test_temporaries_take_turns_in_the_same_memory():
    def chosen(*tasks, free):
        return reuse(list(schedule(tasks, free, lambda step: False)[1]), free, SIZES)[:6]

    rest = opaque(2, 1), mapping(3, 2), opaque(4, 3)
    assert chosen(mapping(1, 0), *rest, free=[1, 3]) == [0, 1, 2, 1, 4, 5]
    assert chosen(mapping(1, 0), *rest, free=[1]) == [0, 1, 2, 3, 4, 5]
    partly = opaque(2, 1), mapping(3, 2, masked=True), opaque(4, 3)
    assert chosen(mapping(1, 0), *partly, free=[1, 3]) == [0, 1, 2, 3, 4, 5]
    both = mapping(1, 0), opaque(2, 1), mapping(3, 2), opaque(4, 3), opaque(5, 1)
    assert chosen(*both, free=[1, 3]) == [0, 1, 2, 3, 4, 5]
