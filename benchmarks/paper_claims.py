"""The figures claimed by Gupta, Dasgupta and Akhtar (2020). The corpus calls their MBIM "mim"."""

AS, BS, AN = "adaptive_smoothing", "bilateral_smoothing", "additive_noise"

TABLE_5 = {
    "mnist": {
        "pgd": (f"{AN} > {AN}", 0.94, 0.7),
        "jsma": (f"{AN} > {AN} > {AN}", 0.99, 0.8),
        "cw": (f"{AS} > {BS} > {AN}", 0.92, 0.4),
        "deepfool": (f"{AN} > {AN} > {AS}", 0.96, 0.3),
        "hopskipjump": (f"{BS} > {AN} > {AS}", 0.97, 0.6),
    },
    "cifar10": {
        "pgd": (f"sharpen > sharpen > blur > {AS}", 0.92, 0.5),
        "jsma": (f"sharpen > {AS} > sharpen", 0.95, 0.3),
        "cw": (f"sharpen > sharpen > {AN} > blur", 0.94, 0.3),
        "deepfool": (f"blur > blur > sharpen > {AN}", 0.95, 0.2),
        "localsearch": ("pixellate > blur > pixellate > pixellate", 0.75, 0.2),
    },
    "imagenet": {
        "fgsm": (f"sharpen > sharpen > blur > {AS}", 0.86, 0.3),
        "jsma": (f"sharpen > sharpen > {AS} > sharpen", 0.79, 0.6),
    },
}
"""The sequence, by its decoded name, with its F1 and its GA %."""

DEFENCE = f"blur > {AS} > pixellate"
TABLE_6 = {
    "mnist": {"pgd": 0.91, "bim": 0.90, "mim": 0.91, "fgsm": 0.98, "jsma": 0.88, "hopskipjump": 0.78},
    "cifar10": {"pgd": 0.89, "bim": 0.81, "mim": 0.88, "fgsm": 0.97, "jsma": 0.76},
}

TABLE_7_COLUMNS = [(data, attack) for data in ("mnist", "cifar10") for attack in ("fgsm", "jsma", "deepfool", "cw")]
TABLE_7 = {
    "random forest": (0.96, 0.84, 0.98, 0.66, 0.64, 0.63, 0.60, 0.72),
    "k-NN": (0.98, 0.80, 0.98, 0.60, 0.56, 0.52, 0.52, 0.69),
    "SVM": (0.98, 0.89, 0.98, None, 0.69, 0.69, 0.64, 0.77),
    "Feature Squeezing": (1.00, 1.00, None, None, 0.20, 0.88, 0.77, None),
    "paper": (0.99, 0.99, 0.96, 0.92, 0.94, 0.95, 0.96, 0.94),
}

TABLE_8 = {
    "mnist": {
        "fgsm": 0.98,
        "bim": 0.93,
        "pgd": 0.95,
        "mim": 0.99,
        "hopskipjump": 0.70,
        "jsma": 0.69,
        "cw": 0.36,
        "deepfool": 0.41,
    },
    "cifar10": {"fgsm": 0.97, "bim": 0.92, "pgd": 0.98, "mim": 0.98, "jsma": 0.56, "cw": 0.28, "deepfool": 0.32},
    "imagenet": {"fgsm": 0.86, "jsma": 0.52},
}

OVERALL = {"accuracy": 0.97, "f1": 0.93}
