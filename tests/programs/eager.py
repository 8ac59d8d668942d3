"""Importing this makes fusion independent of the machine's speed and load."""

from launchopt.runtime.fusion import groups, scheduler

usual_tick, usual_pays = scheduler._TICK, groups.Group.pays
scheduler._TICK = 60  # a loaded machine would cut a chain short
# A quick one would find it not worth holding.
groups._HOLDING, groups._DOUBT, groups.Group.pays = -1, 1000, lambda *_: True
