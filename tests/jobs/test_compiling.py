import threading

from graftwood.jobs.compile_lock import compile_lock, is_compiling
from graftwood.jobs.compiling import compile_pruning, prepare_kernels
from graftwood.trees.kernels.ebp.prune import prune_subtree


def test_one_compiles_at_a_time_and_others_can_tell(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "new"))
    order = []

    def second():
        with compile_lock():
            order.append("second")

    assert not is_compiling()
    with compile_lock():
        thread = threading.Thread(target=second)
        thread.start()
        thread.join(0.1)
        assert is_compiling()
        order.append("first")
    thread.join()
    assert order == ["first", "second"]
    assert not is_compiling()


def test_cached_kernels_load_without_a_word():
    prepare_kernels(print)
    said = []
    prepare_kernels(said.append)
    assert said == []


def test_the_second_process_compiles_the_very_kernel_that_training_calls():
    prepare_kernels(print)
    signatures = list(prune_subtree.signatures)
    compile_pruning()
    assert prune_subtree.signatures == signatures
