"""A kernel whose receive timestamps are missing or wrong, made with a preloaded library."""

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
    env = replay.preloading(ALTERED_READS, f"-DSTAMPED={stamped}")
    url = replay.stub("--ttft", "50").url
    result = replay.run(rows(3), "--url", url, env=env)
    assert result.code == 0 and result.err.count(NOTICE) == 1 - stamped, result
    assert min(values(result.records, "time_to_first_token")) >= 50
