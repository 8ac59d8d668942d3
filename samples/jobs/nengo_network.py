"""nengo-ocl: 50 steps of eight chained populations of 4,000 spiking neurons."""

import nengo
import nengo_ocl
import numpy as np
import pyopencl as cl


def make_job():
    with nengo.Network(seed=0) as network:
        last = nengo.Node(np.linspace(-0.3, 0.3, 16))
        for _ in range(8):
            population = nengo.networks.EnsembleArray(250, 16)
            nengo.Connection(last, population.input)
            last = population.output
        probe = nengo.Probe(last, synapse=0.01)
    context = cl.create_some_context(interactive=False)
    simulator = nengo_ocl.Simulator(network, context=context, progress_bar=False)

    def job():
        simulator.reset()
        simulator.run_steps(50, progress_bar=False)
        return {"output": np.array(simulator.data[probe])}

    return job
