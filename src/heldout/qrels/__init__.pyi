from .grouplens import movielens as movielens
from .log import Log as Log
from .splits import leave_one_out as leave_one_out
