import numpy as np

from rota.scheduler.placement.extensions import Candidates, DeviceScores


def pack_devices(candidates: Candidates) -> DeviceScores:
    return DeviceScores(terms=np.nan, devices=-1)
