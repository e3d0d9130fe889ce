from heldout.adapters import ClipEncoder, Dense


def my_search():
    encoder = ClipEncoder("ViT-B-16-SigLIP", "webli")
    return Dense(encoder, name="my search")
