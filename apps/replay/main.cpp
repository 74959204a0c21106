#include <new>

#include <fcntl.h>
#include <unistd.h>

#include "base/log.hpp"
#include "base/signals.hpp"
#include "command.hpp"

namespace {

/// Otherwise the first file opened would take a closed one's number, and get our messages.
void fill_standard_descriptors() {
  for (const int descriptor : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(descriptor, F_GETFD) < 0) open("/dev/null", O_RDWR);
  }
}

}  // namespace

int main(int argc, char** argv) {
  using namespace replay;
  fill_standard_descriptors();
  handle_signals();
  try {
    std::vector commands{
        run_command(),     validate_command(), analyze_command(),   report_command(),
        compare_command(), sweep_command(),    calibrate_command(), simulate_command(),
        merge_command(),   profile_command(),  record_command(),    convert_command(),
        pin_command(),     fetch_command(),    synth_command(),     stub_command()};
    commands.push_back(generate_command(commands));
    return run_command_line(commands, argc, argv);
  } catch (const std::bad_alloc&) {
    log::error("the work is more than memory holds; use a smaller trace, or allow more memory");
  } catch (const std::exception& error) {
    log::error(error.what());
  }
  return exit_refused;
}
