-- Captions are in capitals and speech is not.
function pred(seen, heard)
  return seen.text:lower() == heard.text:lower()
end
