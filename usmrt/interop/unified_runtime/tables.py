"""Declares the dispatch tables for a release that ships no `ur_ddi.h`.

`ur_api_funcs.def` lists the functions in the tables' order, and a function's name tells its table.
"""

from __future__ import annotations

import re

OWNERS = (
    *("Adapter", "Platform", "Device", "Context", "Queue", "Event", "Enqueue", "Program", "Kernel"),
    *("USM", "UsmP2P", "Mem", "MemoryExport", "PhysicalMem", "VirtualMem", "IPC", "Sampler"),
    *("BindlessImages", "CommandBuffer", "Graph"),
)
"""Each has a table, and may have a second for its experimental functions."""


def declare_tables(api: str, listing: str) -> str:
    prototypes = re.findall(r"UR_APICALL\s+ur(\w+)\((.*?)\);", re.sub(r"//.*", "", api), re.S)
    parameters = {name: " ".join(text.split()) for name, text in prototypes}
    tables: dict[str, list[str]] = {}
    for name in re.findall(r"^_UR_API\(ur(\w+)\)", listing, re.M):
        if owners := [owner for owner in OWNERS if name.startswith(owner)]:
            table = max(owners, key=len) + "Exp" * name.endswith("Exp")
            tables.setdefault(table, []).append(name)
    lines = ['extern "C" {']
    for table, names in tables.items():
        kind, owner = f"ur_{table}_dditable_t", table.removesuffix("Exp")
        lines += [
            *(f"typedef ur_result_t (*ur_pfn{name}_t)({parameters.get(name)});" for name in names),
            f"typedef struct {kind} {{",
            *(f"ur_pfn{name}_t pfn{name.removeprefix(owner)};" for name in names),
            f"}} {kind};",
            '__attribute__((visibility("default")))',
            f"ur_result_t urGet{table}ProcAddrTable(ur_api_version_t, {kind}*);",
        ]
    members = [f"ur_{table}_dditable_t {table};" for table in tables]
    return "\n".join([*lines, "typedef struct ur_dditable_t {", *members, "} ur_dditable_t;", "}"])
