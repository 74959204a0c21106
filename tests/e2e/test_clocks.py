"""A kernel whose receive timestamps are missing or wrong, made with a preloaded library."""

import shutil
import subprocess

import pytest
from harness import rows, uninstrumented, values

NOTICE = "the kernel gave no receive timestamps"
ALTERED_READS = """
#include <sys/socket.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

ssize_t recvmsg(int socket, struct msghdr* message, int flags) {
  const size_t room = message->msg_controllen;
  const ssize_t count = syscall(SYS_recvmsg, socket, message, flags);
  message->msg_controllen = STAMPED ? room : 0;
  struct cmsghdr* control = CMSG_FIRSTHDR(message);
  if (control) {
    *control = (struct cmsghdr){CMSG_LEN(sizeof(struct timespec)), SOL_SOCKET, SO_TIMESTAMPNS};
    *(struct timespec*)CMSG_DATA(control) = (struct timespec){time(NULL) - 60};
  }
  return count;
}
"""


@uninstrumented
@pytest.mark.parametrize("stamped", [0, 1], ids=["no stamp", "a stamp a minute early"])
def test_without_a_usable_stamp_a_token_has_the_time_of_its_read(replay, stamped):
    compiler = shutil.which("cc") or pytest.skip("needs a C compiler")
    library = replay.folder / "reads.so"
    command = [compiler, "-shared", "-fPIC", f"-DSTAMPED={stamped}", "-o", library, "-xc", "-"]
    subprocess.run(command, input=ALTERED_READS, text=True, check=True)
    url = replay.stub("--ttft", "50").url
    result = replay.run(rows(3), "--url", url, env={"LD_PRELOAD": str(library)})
    assert result.code == 0 and result.err.count(NOTICE) == 1 - stamped, result
    assert min(values(result.records, "time_to_first_token")) >= 50
