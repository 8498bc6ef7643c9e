"""The built-in datasets."""

from bench import hookimpl


@hookimpl
def bench_datasets() -> dict[str, str]:
    return {
        "fashion-sample": f"{__name__}.fashion_sample:FashionSample",
        "cifar10": f"{__name__}.cifar:Cifar10",
        "cifar10-resnet": f"{__name__}.cifar_features:Cifar10Features",
        "npz": f"{__name__}.npz:Npz",
        "cifar100": f"{__name__}.cifar:Cifar100",
        "ch-mnist": f"{__name__}.ch_mnist:ChMnist",
        "fashion-mnist": f"{__name__}.fashion_mnist:FashionMnist",
        "image-folder": f"{__name__}.image_folder:ImageFolder",
        "adult": f"{__name__}.public_tables:Adult",
        "location30": f"{__name__}.public_tables:Location30",
        "banking77": f"{__name__}.public_tables:Banking77",
        "table": f"{__name__}.csv_table:CsvTable",
    }
