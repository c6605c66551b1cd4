// The keys of a column's values, read where they lie, and a table that finds keys among known ones.
#include <algorithm>
#include <cstring>
#include <string>
#include <string_view>
#include <vector>

#include "arrow_c.hpp"
#include "bindings.hpp"
#include "level_key.hpp"

namespace rareclass {
namespace {

using Keys = Vector<uint64_t>;
using Mask = Vector<bool>;

uint64_t key_of_str(nb::handle text) {
    Py_ssize_t size;
    if (const char* bytes = PyUnicode_AsUTF8AndSize(text.ptr(), &size)) return key_of(bytes, size);
    PyErr_Clear();  // it has half of a surrogate pair
    const nb::bytes encoded = nb::borrow<nb::bytes>(text.attr("encode")("utf-8", "surrogatepass"));
    return key_of(encoded.c_str(), encoded.size());
}

// Of the text in lower case and stripped. False unless it is printable ASCII.
bool fold_and_hash(std::string_view text, std::string& scratch, uint64_t& key) {
    while (!text.empty() && text.front() == ' ') text.remove_prefix(1);
    while (!text.empty() && text.back() == ' ') text.remove_suffix(1);
    scratch.assign(text);
    bool is_plain = true;
    for (char& character : scratch) {
        is_plain &= character >= ' ' && character <= '~';
        if (character >= 'A' && character <= 'Z') character += 'a' - 'A';
    }
    key = key_of(scratch.data(), scratch.size());
    return is_plain;
}

// False if some value is neither a plain str, None nor NaN. Here and in `hash_arrow`, a text that
// is to be folded and cannot be counts as missing.
bool hash_objects(const nb::list& values, const Keys& keys, const Mask& is_missing, bool folds) {
    std::string scratch;
    require(values.size() == keys.size() && keys.size() == is_missing.size(), "lengths differ");
    size_t row = 0;
    for (nb::handle value : values) {
        const bool is_text = PyUnicode_CheckExact(value.ptr());
        if (!is_text && !value.is_none()) {
            if (!PyFloat_Check(value.ptr())) return false;
            const double number = PyFloat_AsDouble(value.ptr());
            if (number == number) return false;
        }
        bool has_key = is_text;
        keys(row) = is_text && !folds ? key_of_str(value) : 0;
        if (is_text && folds) {
            Py_ssize_t size;
            const char* bytes = PyUnicode_AsUTF8AndSize(value.ptr(), &size);
            if (!bytes) PyErr_Clear();
            has_key = bytes && fold_and_hash({bytes, size_t(size)}, scratch, keys(row));
        }
        is_missing(row++) = !has_key;
    }
    return true;
}

void hash_integers(const Vector<const uint64_t>& bits, bool is_signed, const Keys& keys) {
    require(bits.size() == keys.size(), "lengths differ");
    nb::gil_scoped_release release;
    std::transform(bits.data(), bits.data() + bits.size(), keys.data(),
                   [=](uint64_t value) { return key_of_integer(value, is_signed); });
}

template <class Offset>
std::string_view text_by_offsets(const arrow::Array& chunk, int64_t slot) {
    const auto* starts = static_cast<const Offset*>(chunk.buffers[1]) + slot;
    return {static_cast<const char*>(chunk.buffers[2]) + starts[0], size_t(starts[1] - starts[0])};
}

// A view holds a short text itself, and for a longer one, says where it is.
std::string_view text_by_view(const arrow::Array& chunk, int64_t slot) {
    struct { int32_t size, prefix, buffer, start; } view;
    const char* bytes = static_cast<const char*>(chunk.buffers[1]) + slot * sizeof view;
    std::memcpy(&view, bytes, sizeof view);
    if (view.size <= 12) return {bytes + sizeof view.size, size_t(view.size)};
    return {static_cast<const char*>(chunk.buffers[2 + view.buffer]) + view.start, size_t(view.size)};
}

template <auto text_at>
void hash_chunk(const arrow::Array& chunk, uint64_t* keys, bool* is_missing, bool folds) {
    std::string scratch;
    const auto* is_valid = static_cast<const uint8_t*>(chunk.buffers[0]);
    for (int64_t row = 0; row < chunk.length; ++row) {
        const int64_t slot = chunk.offset + row;
        is_missing[row] = is_valid && !(is_valid[slot / 8] >> slot % 8 & 1);
        const std::string_view text = is_missing[row] ? "" : text_at(chunk, slot);
        if (folds) {
            is_missing[row] |= !fold_and_hash(text, scratch, keys[row]);
        } else {
            keys[row] = key_of(text.data(), text.size());
        }
    }
}

// False if the stream holds something other than text.
bool hash_arrow(const nb::capsule& capsule, const Keys& keys, const Mask& is_missing, bool folds) {
    auto* stream = static_cast<arrow::Stream*>(PyCapsule_GetPointer(capsule.ptr(), "arrow_array_stream"));
    if (!stream) throw nb::python_error();
    require(keys.size() == is_missing.size(), "lengths differ");
    arrow::Owned<arrow::Schema> schema;
    require(stream->get_schema(stream, &schema) == 0, "the Arrow stream gave no schema");
    const std::string_view format = schema.format;
    const auto hash = format == "u"    ? hash_chunk<text_by_offsets<int32_t>>
                      : format == "U"  ? hash_chunk<text_by_offsets<int64_t>>
                      : format == "vu" ? hash_chunk<text_by_view>
                                       : nullptr;
    if (!hash) return false;

    for (size_t n_done = 0; n_done < keys.size();) {
        arrow::Owned<arrow::Array> chunk;
        require(stream->get_next(stream, &chunk) == 0 && chunk.release, "the Arrow stream ended early");
        require(size_t(chunk.length) <= keys.size() - n_done, "the Arrow stream is too long");
        nb::gil_scoped_release release;
        hash(chunk, keys.data() + n_done, is_missing.data() + n_done, folds);
        n_done += chunk.length;
    }
    return true;
}

// Open addressing, at most half full. A slot holds a position among the keys.
class KeyIndex {
public:
    explicit KeyIndex(const Vector<const uint64_t>& keys) : keys_(keys.data(), keys.data() + keys.size()) {
        require(keys.size() < size_t(1) << 31, "there are too many keys");
        nb::gil_scoped_release release;
        // A small table is kept emptier, so that a search seldom takes a second step.
        const size_t least_slots = std::max(2 * keys_.size(), std::min<size_t>(8 * keys_.size(), 1 << 21));
        while (size_t(1) << (64 - shift_) < least_slots) --shift_;
        slots_.assign(size_t(1) << (64 - shift_), kAbsent);
        for (size_t position = 0; position < keys_.size(); ++position) {
            slots_[slot_of(keys_[position])] = int32_t(position);
        }
    }

    int32_t position(uint64_t key) const { return slots_[slot_of(key)]; }

    void find(const Vector<const uint64_t>& keys, const Vector<int64_t>& out) const {
        require(keys.size() == out.size(), "lengths differ");
        nb::gil_scoped_release release;
        const size_t n_rows = keys.size();
        for (size_t row = 0; row < n_rows; ++row) {
            if (row + 2 * kAhead < n_rows) {
                __builtin_prefetch(&slots_[home(keys(row + 2 * kAhead))]);
                __builtin_prefetch(keys_.data() + std::max(slots_[home(keys(row + kAhead))], 0));
            }
            out(row) = position(keys(row));
        }
    }

private:
    static constexpr int32_t kAbsent = -1;
    static constexpr size_t kAhead = 16;  // rows, whose memory is asked for early

    // The keys of pairs are small numbers, which the product spreads out.
    size_t home(uint64_t key) const { return key * 0x9e3779b97f4a7c15u >> shift_; }

    size_t slot_of(uint64_t key) const {
        size_t slot = home(key);
        while (slots_[slot] != kAbsent && keys_[slots_[slot]] != key) slot = (slot + 1) & (slots_.size() - 1);
        return slot;
    }

    std::vector<uint64_t> keys_;
    std::vector<int32_t> slots_;
    int shift_ = 63;
};

}  // namespace

void bind_keys(nb::module_& m) {
    m.def("key_of", [](const nb::str& name) { return key_of_str(name); });
    m.def("hash_objects", &hash_objects, "values"_a, "keys"_a.noconvert(), "is_missing"_a.noconvert(),
          "folds"_a = false);
    m.def("hash_integers", &hash_integers, "bits"_a.noconvert(), "is_signed"_a, "keys"_a.noconvert());
    m.def("hash_arrow", &hash_arrow, "stream"_a, "keys"_a.noconvert(), "is_missing"_a.noconvert(),
          "folds"_a = false);
    nb::class_<KeyIndex>(m, "KeyIndex")
        .def(nb::init<const Vector<const uint64_t>&>(), "keys"_a.noconvert())
        .def("position", &KeyIndex::position)
        .def("find", &KeyIndex::find, "keys"_a.noconvert(), "out"_a.noconvert());
}

}  // namespace rareclass
