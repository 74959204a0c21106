#include "drive/stub_process.hpp"

#include <array>
#include <csignal>

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/error.hpp"
#include "base/system.hpp"

namespace replay {
namespace {

[[noreturn]] void become_stub(const std::vector<char*>& argv, int output, pid_t parent) {
  // Its own group keeps the terminal's Ctrl+C from it: the parent must stop first.
  setpgid(0, 0);
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() == parent && dup2(output, STDOUT_FILENO) >= 0) execv(argv[0], argv.data());
  _exit(2);
}

std::string read_line(int descriptor) {
  std::string line;
  for (char c = 0; read(descriptor, &c, 1) == 1 && c != '\n';) line += c;
  return line;
}

}  // namespace

StubProcess::StubProcess(const std::vector<std::string>& flags) {
  std::vector<std::string> arguments{executable_path(), "stub", "--port=0"};
  arguments.insert(arguments.end(), flags.begin(), flags.end());
  std::vector<char*> argv;
  argv.reserve(arguments.size() + 1);
  for (std::string& argument : arguments) argv.push_back(argument.data());
  argv.push_back(nullptr);

  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) fail("cannot start the stub: {}", errno_text(errno));
  const File from_child(ends[0], "the stub");
  File to_parent(ends[1], "the stub");
  const pid_t parent = getpid();
  pid_ = fork();
  if (pid_ < 0) fail("cannot start the stub: {}", errno_text(errno));
  if (pid_ == 0) become_stub(argv, ends[1], parent);
  to_parent.close();
  url_ = read_line(from_child.descriptor());
  if (url_.empty()) {
    stop();
    fail("the stub did not start; run `replay stub` by itself to see why");
  }
}

void StubProcess::stop() const {
  // In this order: LeakSanitizer stops a process that exits, and hangs if SIGCONT undoes that.
  kill(pid_, SIGCONT);
  kill(pid_, SIGTERM);
  waitpid(pid_, nullptr, 0);
}

}  // namespace replay
