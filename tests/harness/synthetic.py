"""A seeded workload of our own, as the tables that `simulate` reads."""

import random

NODE_HEADER = "sn,cpu_milli,memory_mib,gpu,model"
POD_HEADER = "name,cpu_milli,memory_mib,num_gpu,gpu_milli,gpu_spec"

# Cores, GiB, cards and model, with how many nodes in twenty are so.
NODE_KINDS = {
    (80, 448, 8, "dense"): 9,
    (96, 512, 2, "roomy"): 6,
    (24, 128, 2, "lean"): 3,
    (64, 512, 4, "rare"): 2,
}
# Cards and thousandths of each, with how many pods in a hundred ask for that.
POD_KINDS = {
    (0, 0): 14,
    (1, 125): 2,
    (1, 250): 6,
    (1, 400): 9,
    (1, 550): 7,
    (1, 700): 6,
    (1, 850): 8,
    (1, 1000): 44,
}
POD_KINDS |= {(2, 1000): 2, (4, 1000): 1, (8, 1000): 1}


def nodes(twenties):
    kinds = [kind for kind, count in NODE_KINDS.items() for _ in range(count)] * twenties
    return [(f"n{i:04}", 1000 * cores, 1024 * size, *rest) for i, (cores, size, *rest) in enumerate(kinds)]


def pods(count, seed=1):
    draw = random.Random(seed)
    rows = []
    for i, (cards, share) in enumerate(draw.choices(list(POD_KINDS), list(POD_KINDS.values()), k=count)):
        per_card = draw.choice([3, 8, 8, 10, 10, 16] if cards < 2 else [8, 10])
        cores = max(round(per_card * cards * share / 1000), 2) if cards else draw.choice([8, 16, 24])
        models = draw.choice(["rare", "roomy", "lean|rare"]) if cards == 1 and draw.random() < 0.08 else ""
        rows.append((f"p{i:05}", 1000 * cores, 1024 * cores * draw.choice([2, 4, 5]), cards, share, models))
    return rows


def write(path, header, rows):
    path.write_text("".join(",".join(map(str, row)) + "\n" for row in [[header], *rows]))
    return path


def flags(folder, node_rows, pod_rows):
    return [
        *("--nodes", write(folder / "nodes.csv", NODE_HEADER, node_rows)),
        *("--pods", write(folder / "pods.csv", POD_HEADER, pod_rows)),
    ]
