# The sentences of simulated descriptions. A description has at most one sentence from each slot.
#
# `chosen_by` says which lots get the same sentence: those of one model, of one seller, or only a
# lot's own relistings and duplicates. `share` is the probability of a sentence. `sentences` is a
# list, or a list for each profile of product_catalog.yaml. Placeholders are the fields of
# `description_generation._LotWords`.

# (before the text, between sentences, after the text), and the share of sellers who use it.
layouts:
  - {share: 0.76, parts: ["", " ", ""]}
  - {share: 0.08, parts: ["", "\n", ""]}
  - {share: 0.08, parts: ["<p>", "</p>\n<p>", "</p>"]}
  - {share: 0.05, parts: ['<div style="font-family:Arial"><b>Details</b><ul><li>', "</li><li>", "</li></ul></div>"]}
  - {share: 0.03, parts: ["<style>.shop{color:#333;margin:0}</style><font class=shop>", "<br>", "&nbsp;&copy;</font>"]}

slots:
  - chosen_by: lot
    share: 1
    sentences:
      - "For sale is this {noun} by {brand}."
      - "Here we have a lovely {style} {noun} from {brand}."
      - "{brand} {noun}, exactly as pictured."
      - "You are looking at a genuine {brand} {noun}."
      - "Selling my {noun} because I am moving house and no longer have room for it."
      - "A well-made {noun} in the popular {style} range by {brand}."
      - "This {brand} {noun} was an unwanted present, so my loss is your gain."
      - "Having a clear-out, so this {style} {noun} needs a new home."
  - chosen_by: seller
    share: 0.9
    sentences:
      - "Specification: {first_variant}, {second_variant}."
      - "This is the {first_variant} version ({second_variant})."
      - "Please note that it is {first_variant} and {second_variant}, so check that this suits you."
      - "Details: {first_variant} / {second_variant} / {style}."
  - chosen_by: model
    share: 0.8
    sentences:
      gear:
        - "The aluminium housing is light but sturdy, and the controls are simple to learn."
        - "Quiet in operation, with low power consumption and an automatic standby mode."
        - "Comes with the charger, cables, a padded case and the printed instructions."
        - "Splash resistant and built for daily professional use, indoors or outdoors."
        - "It folds away neatly for storage and is small enough to take on holiday."
        - "Recently serviced and calibrated, with the receipt for the work included."
      goods:
        - "Made from durable materials that wipe clean with a damp cloth."
        - "A timeless design that suits both modern and traditional homes."
        - "No assembly is required, and the rounded edges make it safe around children."
        - "Lightweight and easy to carry, it works as well in the garden as indoors."
        - "Finished by hand, so the shade and texture vary slightly from piece to piece."
        - "Makes a thoughtful birthday, wedding or housewarming gift."
      fashion:
        - "True to size with a relaxed, comfortable fit and a soft lining."
        - "Smart enough for the office or a wedding, yet casual enough for the weekend."
        - "Neat stitching throughout, with the original label and dust bag."
        - "A breathable, lightweight choice for spring and summer."
        - "A sold-out design that layers well in autumn and winter."
        - "Ethically made in Portugal from responsibly sourced materials."
      collectable:
        - "The maker's mark is clear on the underside, and there is no sign of restoration."
        - "Kept in a glass cabinet, away from sunlight, for more than thirty years."
        - "From a short production run, and seldom offered with its original packaging."
        - "It has a pleasing patina that we have deliberately left unpolished."
        - "Bought at a country house auction; a copy of the catalogue entry is included."
        - "A decorative display piece with crisp detail and bright colours."
      issue:
        - "Stored flat in an acid-free sleeve since it was acquired."
        - "Graded conservatively; the scans show both sides at high resolution."
        - "Listed in the standard catalogue at well above my starting price."
        - "A key item that is missing from most collections."
        - "Supplied with a certificate of authenticity from an independent dealer."
      media:
        - "Complete with the original cover, sleeve notes and inserts."
        - "An award-winning favourite that has long been unavailable in shops."
        - "No inscriptions, stickers or library stamps anywhere."
        - "An ideal introduction for newcomers, and essential for fans."
        - "Includes bonus material that was left out of later releases."
      supplies:
        - "Factory sealed with a long shelf life, in recyclable packaging."
        - "Trade quality, and economical enough for everyday use at home."
        - "Unscented, non-toxic and suitable for sensitive users."
        - "Store in a cool, dry place and read the directions before use."
        - "Bulk discounts are available for schools, clubs and businesses."
  - chosen_by: model
    share: 0.55
    sentences:
      - "Goes well with a {complement}, which is not included."
      - "Manufacturer's reference {reference}."
      - "It replaced the earlier {related_name} series, reference {reference}."
      - "Often compared with the {related_name}, which costs considerably more."
      - "Part of the {related_name} collection, along with a matching {complement}."
  - chosen_by: lot
    share: 0.7
    sentences:
      - "Condition: {condition}."
      - "I would describe the condition as {condition}, but please judge from the photographs."
      - "{condition}, from a smoke-free and pet-free home."
      - "{condition}. The packaging has a small dent in one corner and some tape residue."
      - "{condition}; there is a faint scuff on the back (< 1 cm) that is hard to photograph."
      - "{condition}, carefully inspected and cleaned before listing."
  - chosen_by: seller
    share: 0.65
    sentences:
      - "Dispatched from {location} within two working days by tracked courier."
      - "Collection from {location} is welcome, or I can post at cost."
      - "P&P is combined for several purchases; please wait for an invoice before paying."
      - "Everything is securely wrapped in recycled materials and sent first class."
      - "International buyers, please ask for a postage quote. Customs charges are yours."
  - chosen_by: seller
    share: 0.45
    sentences:
      - "Returns are accepted within 30 days if you are not completely satisfied."
      - "Thanks for looking, and please see my other items!"
      - "We are a family business in {location} with over twenty years of experience, and we answer every question within a day."
      - "Payment is due within three days. No swaps or time wasters, please."
      - "If anything is wrong, please contact us before leaving feedback and we will put it right."
