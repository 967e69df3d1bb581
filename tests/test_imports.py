from graphlib import TopologicalSorter

import grimp


def test_no_modules_import_each_other_even_for_type_checking():
    graph = grimp.build_graph("everyrun", exclude_type_checking_imports=False, cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert "everyrun.stats.gates" in imports["everyrun.stats.summary"]
    TopologicalSorter(imports).prepare()  # Raises CycleError, which lists the modules.
