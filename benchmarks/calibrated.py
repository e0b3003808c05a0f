"""How accurate `calibrated` is: python -m benchmarks.calibrated [--reuse-peer]"""

import argparse

from benchmarks import calibrated_bssr1, calibrated_shifts, calibrated_simulated
from tests import bssr1


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--reuse-peer", action="store_true", help="take ranx's answers from an earlier run")
    reuse = parser.parse_args().reuse_peer
    if not bssr1.available():
        parser.error(f"BSSR1 is not in {bssr1.FOLDER}; set BSSR1_DIR")
    reports = (
        lambda: calibrated_bssr1.report_pairs(reuse),
        calibrated_bssr1.report_full_lists,
        calibrated_simulated.report_subsets,
        calibrated_simulated.report_families,
        calibrated_shifts.report_shifts,
        calibrated_shifts.report_many,
        calibrated_shifts.report_confidence,
    )
    for report in reports:
        for label, value, limit in report():
            print(f"  {'met' if value <= limit else 'MISSED'}: {label}: {value:.4g}, limit {limit:.4g}")
        print(flush=True)


if __name__ == "__main__":
    main()
