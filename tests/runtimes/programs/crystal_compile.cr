# Small itself, but it makes the compiler expand macros and instantiate much of the library.
require "json"

record Town, name : String, people : Int32, rivers : Array(String) do
  include JSON::Serializable
end

towns = Array.new(500) { |i| Town.new("town #{i}", i * 7919 % 10007, ["river #{i % 7}"]) }
copies = Array(Town).from_json(towns.to_json)
puts "same #{copies == towns}"
puts copies.group_by(&.rivers.first).transform_values(&.sum(&.people)).to_json
