"""The program that a `isolation.Workers` process runs. It imports only the standard library.

Each request names a function of the file given as the first argument. Requests arrive on
descriptor 3 and answers leave on 4, so nothing that a compiler prints can mix with them.
"""

import marshal
import os
import sys
from _thread import LockType, allocate_lock, stack_size, start_new_thread


def _serve(functions: dict[str, object], request: bytes, idle: LockType) -> None:
    try:
        name, arguments, folder, environment = marshal.loads(request)
        if environment != os.environb:
            os.environb.clear()
            os.environb.update(environment)
        os.chdir(folder)
        answer = marshal.dumps(functions[name](*arguments))  # type: ignore[operator]
        with open(4, "wb", closefd=False) as answers:
            answers.write(len(answer).to_bytes(8, "little") + answer)
    except BaseException as error:
        os.write(2, repr(error).encode())
        os._exit(1)
    idle.release()


def main() -> None:
    path, stack_bytes = sys.argv[1:]
    functions: dict[str, object] = {"__name__": "worker"}
    with open(path, "rb") as file:
        exec(compile(file.read(), path, "exec"), functions)
    stack_size(int(stack_bytes))
    idle = allocate_lock()
    # This thread only listens, so that a busy compiler still ends when its parent does.
    with open(3, "rb") as requests:
        while request := requests.read(int.from_bytes(requests.read(8), "little")):
            idle.acquire()
            start_new_thread(_serve, (functions, request, idle))
    os._exit(0)


if __name__ == "__main__":
    main()
