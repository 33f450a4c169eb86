import torch


def as_matrix(gradient, tile_size):
    """The part of a `MetaGradient` above the diagonal."""
    matrix = gradient.left.new_zeros(len(gradient.n), len(gradient.n))
    for i, j, tile in gradient.tiles(tile_size):
        matrix[i : i + tile_size, j : j + tile_size] = tile
    return torch.triu(matrix, 1)
