#include "ingest/rows/decode.hpp"

#include <array>
#include <cerrno>
#include <memory>
#include <new>
#include <span>
#include <string>
#include <utility>

#define ZLIB_CONST
#include <iconv.h>
#include <zlib.h>
#include <zstd.h>

#include "base/limits.hpp"
#include "base/text.hpp"

namespace replay {
namespace {

/// Converts some of `input` into some of `output`, and shortens both by what it used. Returns
/// whether the data could properly end here.
using Codec = std::function<bool(std::string_view& input, std::span<char>& output)>;

[[noreturn]] void damaged(std::string_view format, std::string_view cause) {
  throw Unreadable(
      fmt::format("the {} data is {}; copy or download the file again", format, cause));
}

// zlib and libzstd are called directly because their wrappers lose data in silence: libarchive 3.6
// skips gzip's CRC, and Boost.Iostreams 1.81 takes a zstd stream that is cut short for a whole one.
Codec gzip_codec() {
  const std::shared_ptr<z_stream> stream(new z_stream{}, [](z_stream* ended) {
    inflateEnd(ended);
    delete ended;
  });
  if (inflateInit2(stream.get(), MAX_WBITS + 16) != Z_OK) throw std::bad_alloc();
  return [stream](std::string_view& input, std::span<char>& output) {
    stream->next_in = reinterpret_cast<const Bytef*>(input.data());
    stream->avail_in = static_cast<uInt>(input.size());
    stream->next_out = reinterpret_cast<Bytef*>(output.data());
    stream->avail_out = static_cast<uInt>(output.size());
    const int status = inflate(stream.get(), Z_NO_FLUSH);
    if (status != Z_OK && status != Z_STREAM_END && status != Z_BUF_ERROR) {
      damaged("gzip", "damaged");
    }
    input.remove_prefix(input.size() - stream->avail_in);
    output = output.last(stream->avail_out);
    if (status == Z_STREAM_END) inflateReset(stream.get());  // Another member may follow.
    return status == Z_STREAM_END;
  };
}

Codec zstd_codec() {
  const std::shared_ptr<ZSTD_DStream> stream(ZSTD_createDStream(), ZSTD_freeDStream);
  if (!stream) throw std::bad_alloc();
  return [stream](std::string_view& input, std::span<char>& output) {
    ZSTD_inBuffer in{input.data(), input.size(), 0};
    ZSTD_outBuffer out{output.data(), output.size(), 0};
    const size_t status = ZSTD_decompressStream(stream.get(), &out, &in);
    if (ZSTD_isError(status) != 0) {
      damaged("zstd", fmt::format("unreadable ({})", ZSTD_getErrorName(status)));
    }
    input.remove_prefix(in.pos);
    output = output.subspan(out.pos);
    return status == 0;
  };
}

Codec utf16_codec() {
  iconv_t handle = iconv_open("UTF-8", "UTF-16");  // It takes the byte order from the mark.
  if (reinterpret_cast<intptr_t>(handle) == -1) {
    throw Unreadable("this system cannot read UTF-16; save the file as UTF-8");
  }
  const std::shared_ptr<void> converter(handle, iconv_close);
  return [converter, waiting = std::string()](std::string_view& input,
                                              std::span<char>& output) mutable {
    waiting += std::exchange(input, {});  // A character can straddle two pieces.
    char* in = waiting.data();
    char* out = output.data();
    size_t in_left = waiting.size();
    size_t out_left = output.size();
    if (iconv(converter.get(), &in, &in_left, &out, &out_left) == static_cast<size_t>(-1) &&
        errno == EILSEQ) {
      damaged("UTF-16", "damaged");
    }
    waiting.erase(0, waiting.size() - in_left);
    output = output.last(out_left);
    return waiting.empty();
  };
}

class Converted {
 public:
  Converted(Pieces source, Codec codec, std::string_view format)
      : source_(std::move(source)), codec_(std::move(codec)), format_(format) {}

  std::string_view operator()() {
    constexpr size_t longest_character = 4;
    std::span<char> room(buffer_);
    while (room.size() >= longest_character) {
      const auto before = std::pair(input_.size(), room.size());
      const bool may_end = codec_(input_, room);
      if (before != std::pair(input_.size(), room.size())) {
        may_end_ = may_end;
        continue;
      }
      input_ = source_();
      if (!input_.empty()) continue;
      if (!may_end_ && room.size() == buffer_.size()) damaged(format_, "cut short");
      break;
    }
    return {buffer_.data(), buffer_.size() - room.size()};
  }

 private:
  Pieces source_;
  Codec codec_;
  std::string_view format_;
  std::string buffer_ = std::string(256 * limits::kibibyte, '\0');
  std::string_view input_;
  bool may_end_ = false;
};

/// Takes a look at the start of `pieces` and leaves them as they were, less a UTF-8 byte-order
/// mark.
std::string peek(Pieces& pieces) {
  std::string first(pieces());
  if (first.starts_with(byte_order_mark)) first.erase(0, byte_order_mark.size());
  std::string start = first.substr(0, 16);
  pieces = [rest = std::move(pieces), first = std::move(first), given = false]() mutable {
    return std::exchange(given, true) || first.empty() ? rest() : std::string_view(first);
  };
  return start;
}

void refuse_binary(std::string_view start) {
  constexpr std::array<std::pair<std::string_view, std::string_view>, 4> formats{{
      {"PK\x03\x04", "a zip archive or a spreadsheet; unpack it, or export it as JSON lines"},
      {"PAR1", "a Parquet file; export it with to_json(orient='records', lines=True)"},
      {"\xFD\x37zXZ", "compressed with xz; unpack it, or use gzip or zstd"},
      {"BZh", "compressed with bzip2; unpack it, or use gzip or zstd"},
  }};
  for (const auto& [magic, advice] : formats) {
    if (start.starts_with(magic)) throw Unreadable(fmt::format("this is {}", advice));
  }
  if (start.find('\0') != std::string_view::npos) {
    throw Unreadable(
        "the file has NUL bytes, so it is UTF-32, UTF-16 with no byte-order mark, or not text; "
        "save it as UTF-8");
  }
}

}  // namespace

Pieces decoded_text(Pieces bytes) {
  Pieces pieces = std::move(bytes);
  std::string start = peek(pieces);
  const auto convert = [&](Codec codec, std::string_view format) {
    pieces = Converted(std::move(pieces), std::move(codec), format);
    start = peek(pieces);
  };
  if (start.starts_with("\x1F\x8B")) {
    convert(gzip_codec(), "gzip");
  } else if (start.starts_with("\x28\xB5\x2F\xFD") || start.starts_with("\x50\x2A\x4D\x18")) {
    convert(zstd_codec(), "zstd");  // The second is the skippable frame that pzstd starts with.
  }
  if (start.starts_with("\xFF\xFE") || start.starts_with("\xFE\xFF"))
    convert(utf16_codec(), "UTF-16");
  refuse_binary(start);
  return pieces;
}

}  // namespace replay
