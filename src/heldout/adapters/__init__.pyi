from .ease import EASE as EASE
from .embeddings import Embeddings as Embeddings
from .simple import Features as Features
from .simple import Popularity as Popularity
from .simple import Random as Random
