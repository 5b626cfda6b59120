# The simulated marketplace's taxonomy: 22 departments, 95 aisles and 737 products.
#
# An aisle has `brands`; a `style`, which is fixed for each model; two `variants`, which differ
# between lots; and `products`, each a leaf category with its typical price. Lists are in descending
# order of frequency, and small sizes keep only the first aisles and products. The products that
# follow one in its list are its complements.

# Each with its latitude and longitude.
locations: {London: [51.51, -0.13], Manchester: [53.48, -2.24], Birmingham: [52.48, -1.90], Glasgow: [55.86, -4.25],
            Leeds: [53.80, -1.55], Bristol: [51.45, -2.59], Liverpool: [53.41, -2.98], Edinburgh: [55.95, -3.19],
            Sheffield: [53.38, -1.47], Cardiff: [51.48, -3.18], Belfast: [54.60, -5.93], Nottingham: [52.95, -1.15],
            Newcastle: [54.98, -1.61], Brighton: [50.82, -0.14], Norwich: [52.63, 1.30], York: [53.96, -1.08],
            Plymouth: [50.38, -4.14], Oxford: [51.75, -1.26], Aberdeen: [57.15, -2.09], Swansea: [51.62, -3.94],
            Exeter: [50.72, -3.53], Inverness: [57.48, -4.22]}

plurals: {Knife: Knives, Scarf: Scarves, Mouse: Mice, Shelf: Shelves, Foot: Feet, Aircraft: Aircraft,
          Parfum: Parfum, Floss: Floss, Screenwash: Screenwash, Atlas: Atlases, Canvas: Canvases}

condition_multipliers: {New: 1.3, Mint: 1.4, Like new: 1.15, Excellent: 1.2, Very good: 1.1, Fair: 0.65, For parts: 0.35}

# A generated name is an opening and an ending, with a middle once those pairs are exhausted.
syllables:
  openings: Al Ar Ash Bel Bram Bren Cal Car Cas Cor Dal Del Dor Dun El Em Ev Fal Fen Fer Gal Gar Glen Hal Har Hol Is Jar Kel Ken Kor Lan Lin Lor Lum Mar Mel Mon Nor Nov Ol Or Pal Pem Quin Ral Ren Ros Sal Sel Sol Tal Tor Trev Val Ver Vor Wes Win Zen
  middles: ab ac ag eb ic ad al am an ar av ed el em en er ev id il im in ir iv od ol om on or ov ul um ur at et it ot
  endings: a o ia is ex on um us io ra na la ro no ta to va vo ley ton by ford wick dale mont field well line tek lux ris den more land vale ica ette ora ino ara

# Probabilities that a model has a generated name (`names`) or a model number (`numbers`), that a
# lot is an `auction`, and that a fixed-price lot has several units in `stock`.
profiles:
  gear:
    {names: 0.6, numbers: 0.95, auction: 0.55, stock: 0.3,
     conditions: "Used, New, Like new, Refurbished, For parts",
     remarks: "Boxed, Tested, with Manual, Fully Working, with Warranty, Free Postage, Original Box"}
  goods:
    {names: 0.7, numbers: 0.3, auction: 0.5, stock: 0.45,
     conditions: "Used, New, Like new",
     remarks: "Boxed, Great Condition, Free Postage, Clearance, Fast Dispatch, VGC"}
  fashion:
    {names: 0.75, numbers: 0.1, auction: 0.6, stock: 0.25,
     conditions: "Used, New, Like new",
     remarks: "Genuine, VGC, Classic, Free Postage, Immaculate, Last Season"}
  collectable:
    {names: 0.4, numbers: 0.35, auction: 0.8, stock: 0.05,
     conditions: "Good, Excellent, Mint, Fair",
     remarks: "Rare, Original, Vintage, Estate Find, Collectable, from Private Collection"}
  issue:
    {names: 0, numbers: 0.7, auction: 0.75, stock: 0.1,
     conditions: "Very good, Good, Mint, Fair",
     remarks: "Scarce, Rare, Original, Collectable, High Grade, from Old Collection"}
  media:
    {names: 0.9, numbers: 0.03, auction: 0.55, stock: 0.15,
     conditions: "Very good, Good, Like new, Fair",
     remarks: "Rare, Original, Complete, Collectable, Out of Print, Free Postage"}
  supplies:
    {names: 0.6, numbers: 0.15, auction: 0.12, stock: 0.9,
     conditions: "New",
     remarks: "Sealed, Free Postage, Fast Dispatch, Genuine, Great Value"}

# A variant's attribute name is the part before the slash.
variants:
  colour: Black, White, Blue, Red, Grey, Green, Navy, Brown, Cream, Pink, Yellow, Purple, Orange
  colour/gear: Black, Silver, White, Grey, Blue, Red
  colour/bright: Multicolour, Red, Blue, Yellow, Green, Pink, Pastel
  era: 1970s, 1960s, 1980s, 1950s, 1990s, 1930s, 1940s, 1920s
  era/recent: 1990s, 1980s, 2000s, 1970s, 2010s
  era/antique: Victorian, Edwardian, Art Deco, Georgian, Art Nouveau, Mid-Century
  year: 2022, 2021, 2023, 2020, 2019, 2024, 2018, 2016
  year/old: 1937, 1953, 1914, 1900, 1945, 1887, 1928, 1966, 1897, 1921
  size: Medium, Large, Small, Extra Large
  size/clothes: Size M, Size L, Size S, Size XL, Size XS, Size XXL
  size/dress: Size 12, Size 10, Size 14, Size 8, Size 16, Size 18
  size/shoe: UK 8, UK 9, UK 7, UK 6, UK 10, UK 5, UK 11, UK 4
  size/child: Age 2-3, Age 4-5, 12-18 Months, 6-12 Months, Age 6-7, Newborn
  age: Age 3+, 18 Months+, 12 Months+, Age 2+
  age/older: Age 8+, Age 6+, Age 10+, Age 12+
  pack: 2 Pack, Single, 3 Pack, 5 Pack, 10 Pack
  volume: 100ml, 50ml, 200ml, 30ml, 250ml
  storage: 128GB, 256GB, 64GB, 512GB, 1TB
  metal: Sterling Silver, 9ct Gold, Gold Plated, Rose Gold, White Gold
  wood: Oak, Pine, Walnut, Teak, Mahogany, Beech
  binding: Paperback, Hardback, Leather Bound, Slipcased
  edition: First Edition, Reprint, Limited Edition, Signed, Illustrated
  edition/media: Special Edition, Limited Edition, Remastered, Import, Promo
  region: PAL, NTSC, Region Free, Japan Import
  scale: "1:43, 1:76, 1:18, 1:24, 1:72"
  power: 18V, 12V, 240V, 110V, 36V
  level: Beginner, Intermediate, Pro, Junior
  fit: Universal Fit, OEM, Aftermarket, Heavy Duty
  grade: Fine, Very Fine, Extra Fine, Superb

departments:
  Toys & Games:
    Baby & Toddler Toys:
      {profile: goods, variants: [colour/bright, age], brands: "Fisher-Price, VTech, Chicco, Little Tikes, Tomy, Hape",
       style: "theme: Farm Animal, Light-Up, Jungle, Rainbow, Ocean",
       products: "Baby Piano 16, Toy Piano 22, Playset 18, Shape Sorter 9, Activity Cube 17, Push Walker 22, Stacking Toy 8, Bath Toy 6"}
    Building & Figures:
      {profile: goods, variants: [age/older, year], brands: "Lego, Playmobil, Schleich, Mattel, Hasbro, Mega",
       style: "theme: Castle, Space, Farm Animal, Pirate, Dinosaur, City",
       products: "Building Set 35, Figure Set 14, Toy Vehicle 15, Action Figure 12, Minifigure 5, Brick Bundle 20, Baseplate 7, Advent Calendar 19"}
    Games & Puzzles:
      {profile: goods, variants: [age/older, year], brands: "Ravensburger, Hasbro, Gibsons, Waddingtons, Asmodee",
       style: "theme: Family, Fantasy, Mystery, History, Wildlife, Travel",
       products: "Board Game 18, Game Expansion 14, Card Game 8, Jigsaw Puzzle 7, Chess Set 30, Dice Game 7, Quiz Game 9, Domino Set 8"}
    Dolls & Bears:
      {profile: collectable, variants: [size, era], brands: "Steiff, Merrythought, Pedigree, Gund, Zapf",
       style: "style: Classic, Handmade, Christmas, Anniversary, Miniature",
       products: "Teddy Bear 40, Soft Toy 14, Rag Doll 15, Fashion Doll 22, Doll Outfit 9, Dolls House 65, Dolls Pram 35, Hand Puppet 10"}
    Models & Railways:
      {profile: collectable, variants: [scale, era], brands: "Corgi, Hornby, Dinky, Airfix, Bachmann, Matchbox",
       style: "finish: Diecast, Weathered, Hand Painted, Unbuilt, Tinplate",
       products: "Model Car 18, Model Lorry 25, Model Bus 16, Model Locomotive 75, Model Wagon 14, Model Station 20, Model Aircraft 22, Model Ship 28"}
  Cameras:
    Digital Photography:
      {profile: gear, variants: [colour/gear, year], brands: "Canon, Nikon, Sony, Fujifilm, Olympus, Panasonic",
       style: "feature: Full Frame, APS-C, Weather Sealed, Stabilised, Lightweight",
       products: "Mirrorless Camera 520, Zoom Lens 210, DSLR Camera 290, Prime Lens 180, Macro Lens 230, Compact Camera 120, Bridge Camera 140, Camcorder 170"}
    Film Photography:
      {profile: gear, variants: [colour/gear, era], brands: "Pentax, Olympus, Minolta, Canon, Yashica, Leica",
       style: "film: 35mm, Medium Format, Half Frame, Panoramic",
       products: "Film Camera 85, Manual Lens 55, Rangefinder Camera 160, Film Scanner 70, Slide Projector 35, Enlarger 60, Developing Tank 18, Film Back 45"}
    Camera Accessories:
      {profile: gear, variants: [colour/gear, size], brands: "Manfrotto, Neewer, Godox, Lowepro, Hama",
       style: "use: Travel, Studio, Professional, Compact",
       products: "Tripod 45, Ball Head 28, Camera Bag 25, Flashgun 50, Softbox 30, Light Meter 55, Lens Filter 12, Camera Strap 10"}
    Optics:
      {profile: gear, variants: [colour/gear, level], brands: "Celestron, Zeiss, Bushnell, Opticron, Bresser",
       style: "feature: Wide Angle, Multi-Coated, Waterproof, Compact",
       products: "Binoculars 65, Spotting Scope 130, Telescope 150, Eyepiece 30, Monocular 28, Microscope 70, Magnifier 10"}
  Women's Fashion:
    Women's Clothing:
      {profile: fashion, variants: [size/dress, colour], brands: "Zara, Boden, Monsoon, Hobbs, Whistles, Laura Ashley",
       style: "style: Floral, Linen, Striped, Velvet, Polka Dot, Wool",
       products: "Midi Dress 22, Cardigan 16, Blazer 28, Blouse 12, Skirt 14, Maxi Dress 25, Jumpsuit 20, Trench Coat 45"}
    Handbags:
      {profile: fashion, variants: [colour, size], brands: "Radley, Mulberry, Coach, Fossil, Longchamp",
       style: "material: Leather, Suede, Canvas, Quilted, Woven",
       products: "Shoulder Bag 55, Purse 20, Tote Bag 45, Crossbody Bag 40, Clutch Bag 25, Satchel 50, Weekend Bag 60, Bucket Bag 42"}
    Women's Shoes:
      {profile: fashion, variants: [size/shoe, colour], brands: "Clarks, Dune, Dr Martens, Kurt Geiger, Gabor",
       style: "material: Leather, Suede, Patent, Vegan",
       products: "Ankle Boots 32, Knee Boots 42, Court Shoes 20, Sandals 18, Ballet Flats 16, Wedges 19, Mules 17, Espadrilles 15"}
    Women's Accessories:
      {profile: fashion, variants: [colour, era/recent], brands: "Accessorize, Liberty, Ted Baker, Joules",
       style: "style: Paisley, Silk, Leopard Print, Cashmere, Tartan",
       products: "Scarf 14, Gloves 12, Beret 11, Shawl 18, Headband 6, Sun Hat 12, Fascinator 15"}
  Men's Fashion:
    Men's Clothing:
      {profile: fashion, variants: [size/clothes, colour], brands: "Levi's, Barbour, Ralph Lauren, Carhartt, Fred Perry, Patagonia",
       style: "style: Slim Fit, Cotton, Corduroy, Checked, Wool, Workwear",
       products: "Jacket 48, Shirt 17, Jumper 24, Trousers 20, Polo Shirt 15, Hoodie 22, Overcoat 65, Waistcoat 18"}
    Men's Shoes:
      {profile: fashion, variants: [size/shoe, colour], brands: "Clarks, Timberland, Loake, Dr Martens, Ecco",
       style: "material: Leather, Suede, Nubuck, Waterproof",
       products: "Chelsea Boots 52, Brogues 48, Trainers 35, Loafers 38, Desert Boots 36, Deck Shoes 28, Work Boots 40, Slippers 12"}
    Men's Accessories:
      {profile: fashion, variants: [colour, era/recent], brands: "Paul Smith, Hugo Boss, Ted Baker, Dents",
       style: "style: Classic, Woven, Striped, Monogram",
       products: "Tie 10, Cufflinks 18, Belt 16, Wallet 22, Flat Cap 15, Braces 11, Briefcase 55, Umbrella 14"}
    Sportswear:
      {profile: fashion, variants: [size/clothes, colour], brands: "Adidas, Nike, Puma, Umbro, Under Armour",
       style: "style: Retro, Training, Thermal, Lightweight",
       products: "Track Jacket 24, Joggers 16, Football Shirt 30, Shorts 10, Base Layer 12, Windbreaker 25, Running Vest 9"}
  Music & Instruments:
    Guitars:
      {profile: gear, variants: [colour, level], brands: "Fender, Yamaha, Epiphone, Ibanez, Gibson, Gretsch",
       style: "style: Standard, Deluxe, Vintage Reissue, Custom, Studio",
       products: "Electric Guitar 340, Guitar Amplifier 130, Acoustic Guitar 190, Effects Pedal 55, Bass Guitar 260, Guitar Case 45, Ukulele 40, Mandolin 150"}
    Records & Tapes:
      {profile: media, variants: [era, edition/media], brands: "EMI, Decca, Columbia, Island, Atlantic, Polydor",
       style: "genre: Rock, Jazz, Soul, Folk, Reggae, Classical, Blues",
       products: "Vinyl LP 18, Vinyl Single 6, Vinyl Box Set 55, Cassette 6, Vinyl EP 11, Picture Disc 22, Double Album 26, Test Pressing 60"}
    Keyboards & Studio:
      {profile: gear, variants: [colour/gear, level], brands: "Roland, Yamaha, Korg, Casio, Akai, Behringer",
       style: "feature: USB, Portable, Stage, Studio",
       products: "Digital Piano 380, Sustain Pedal 16, Synthesizer 320, MIDI Controller 65, Drum Machine 170, Audio Interface 75, Microphone 60, Mixer 110"}
    Brass & Woodwind:
      {profile: gear, variants: [level, era/recent], brands: "Yamaha, Jupiter, Selmer, Conn, Boosey & Hawkes",
       style: "style: Student, Concert, Silver Plated, Lacquered",
       products: "Saxophone 420, Mouthpiece 35, Clarinet 160, Flute 140, Trumpet 190, Cornet 170, Trombone 230, Piccolo 180"}
    Drums:
      {profile: gear, variants: [colour, level], brands: "Pearl, Tama, Mapex, Ludwig, Premier",
       style: "style: Rock, Jazz, Fusion, Marching",
       products: "Drum Kit 350, Snare Drum 110, Cymbal 70, Cymbal Stand 30, Bass Drum Pedal 45, Drum Stool 32, Cajon 60"}
  Home & Furniture:
    Furniture:
      {profile: goods, variants: [wood, size], brands: "Ercol, G Plan, Habitat, Ikea, Stag",
       style: "style: Mid-Century, Farmhouse, Scandinavian, Industrial, Rustic",
       products: "Coffee Table 70, Sideboard 190, Armchair 140, Bookcase 65, Dining Table 180, Dining Chair 45, Desk 95, Wardrobe 150"}
    Lighting:
      {profile: goods, variants: [colour, size], brands: "Anglepoise, Habitat, Laura Ashley, Dar, Ikea",
       style: "style: Brass, Industrial, Art Deco, Glass, Ceramic",
       products: "Table Lamp 32, Lampshade 14, Floor Lamp 55, Desk Lamp 35, Pendant Light 38, Wall Light 24, Chandelier 110, Lantern 18"}
    Textiles:
      {profile: goods, variants: [colour, size], brands: "Sanderson, Dunelm, Laura Ashley, Orla Kiely",
       style: "pattern: Floral, Geometric, Plain, Striped, Tartan",
       products: "Rug 60, Cushion 11, Throw 22, Curtains 35, Duvet Cover 22, Quilt 42, Tablecloth 13, Towel Set 17"}
    Decor:
      {profile: goods, variants: [colour, size], brands: "Habitat, Umbra, Parlane, Ikea",
       style: "style: Rustic, Modern, Gilt, Coastal, Boho",
       products: "Mirror 40, Wall Clock 22, Photo Frame 8, Candle Holder 10, Wall Shelf 18, Storage Basket 13, Bookends 16"}
  Kitchen & Dining:
    Cookware:
      {profile: goods, variants: [colour, size], brands: "Le Creuset, Tefal, Staub, ProCook, Prestige",
       style: "material: Cast Iron, Stainless Steel, Non-Stick, Copper, Enamel",
       products: "Casserole Dish 60, Frying Pan 26, Saucepan 28, Roasting Tin 18, Wok 22, Griddle Pan 28, Stockpot 34, Cake Tin 9"}
    Small Appliances:
      {profile: gear, variants: [colour/gear, year], brands: "De'Longhi, Sage, Dualit, Kenwood, KitchenAid, Bosch",
       style: "style: Classic, Compact, Digital, Retro, Professional",
       products: "Espresso Machine 150, Coffee Grinder 48, Stand Mixer 170, Blender 40, Toaster 32, Kettle 26, Air Fryer 55, Bread Maker 45"}
    Tableware:
      {profile: goods, variants: [colour, pack], brands: "Denby, Portmeirion, Emma Bridgewater, Spode, Hornsea",
       style: "pattern: Botanical, Speckled, Polka Dot, Banded, Willow",
       products: "Dinner Plate 12, Side Plate 8, Cereal Bowl 9, Mug 10, Teapot 26, Milk Jug 12, Serving Platter 22, Butter Dish 15"}
    Kitchen Tools:
      {profile: goods, variants: [colour/gear, size], brands: "Oxo, Victorinox, Joseph Joseph, Global, Salter",
       style: "style: Professional, Stainless Steel, Classic, Easy Grip",
       products: "Chef Knife 38, Knife Sharpener 14, Chopping Board 16, Kitchen Scales 14, Pepper Mill 15, Grater 8, Utensil Set 17"}
  Computers:
    Laptops & Desktops:
      {profile: gear, variants: [storage, colour/gear], brands: "Lenovo, Dell, HP, Asus, Acer",
       style: "processor: Core i5, Core i7, Ryzen 5, Ryzen 7, Core i3",
       products: "Laptop 280, Gaming Laptop 620, Desktop PC 210, Mini PC 150, Gaming PC 640, Workstation 480, Chromebook 110, Server 350"}
    Peripherals:
      {profile: gear, variants: [colour/gear, year], brands: "Logitech, Razer, Corsair, Dell, HP",
       style: "feature: Wireless, Gaming, USB-C, Ergonomic, Bluetooth",
       products: "Keyboard 35, Mouse 20, Headset 34, Monitor 110, Webcam 28, Docking Station 48, Printer 60, Graphics Tablet 55"}
    Components:
      {profile: gear, variants: [colour/gear, year], brands: "Asus, MSI, Gigabyte, Corsair, Cooler Master",
       style: "feature: Gaming, RGB, Low Profile, Silent",
       products: "Graphics Card 220, Power Supply 48, Motherboard 85, Memory Kit 40, CPU Cooler 28, PC Case 50, Case Fan 9, Sound Card 30"}
    Networking:
      {profile: gear, variants: [colour/gear, year], brands: "TP-Link, Netgear, Ubiquiti, Cisco, D-Link",
       style: "feature: Gigabit, Dual Band, PoE, Managed",
       products: "Router 42, Network Switch 35, Access Point 55, Range Extender 18, Modem 28, Powerline Adapter 24, NAS Enclosure 140"}
    Data Storage:
      {profile: gear, variants: [storage, colour/gear], brands: "SanDisk, Samsung, Kingston, Seagate, Crucial",
       style: "feature: High Speed, Rugged, Encrypted, Slim",
       products: "SSD 42, Portable SSD 58, Hard Drive 30, External Drive 38, Memory Card 12, USB Stick 9, NVMe Drive 50"}
  Audio & Phones:
    Hi-Fi:
      {profile: gear, variants: [colour/gear, era/recent], brands: "Technics, Sony, Marantz, Denon, Pioneer, NAD",
       style: "style: Stereo, Audiophile, Reference, Compact",
       products: "Turntable 150, Amplifier 140, Bookshelf Speakers 110, CD Player 75, Cassette Deck 85, Tuner 40, Subwoofer 95, Receiver 130"}
    Phones & Tablets:
      {profile: gear, variants: [storage, colour/gear], brands: "Samsung, Motorola, Xiaomi, Nokia, Sony, Honor",
       style: "network: Unlocked, 5G, Dual SIM, 4G",
       products: "Smartphone 190, Tablet 140, Rugged Phone 130, Folding Phone 480, Kids Tablet 55, Gaming Phone 310, E-Reader 60"}
    Portable Audio:
      {profile: gear, variants: [colour/gear, year], brands: "Sony, Bose, JBL, Sennheiser, Anker",
       style: "feature: Wireless, Bluetooth, Waterproof, Hi-Res",
       products: "Headphones 70, Earbuds 42, Portable Speaker 48, MP3 Player 38, DAB Radio 35, Headphone Amp 65, Voice Recorder 30, Boombox 55"}
    Phone Accessories:
      {profile: supplies, variants: [colour, pack], brands: "Anker, Belkin, Spigen, Ugreen, OtterBox",
       style: "feature: Slim, Magnetic, Heavy Duty, Universal",
       products: "Phone Case 8, Screen Protector 4, Charging Cable 5, Wall Charger 12, Power Bank 18, Car Mount 9, Tablet Stand 11, Stylus 10"}
    TV & Video:
      {profile: gear, variants: [colour/gear, year], brands: "Samsung, LG, Sony, Panasonic, Philips",
       style: "feature: 4K, Smart, Full HD, Slim",
       products: "Television 220, Soundbar 85, Projector 190, Blu-ray Player 42, Streaming Box 32, TV Recorder 60, Remote Control 9, TV Bracket 16"}
  Video Games:
    Game Hardware:
      {profile: gear, variants: [colour/gear, region], brands: "Nintendo, Sony, Sega, Microsoft, Atari",
       style: "edition: Original, Slim, Limited Edition, Launch Edition",
       products: "Console 140, Controller 26, Handheld Console 85, Console Bundle 190, Mini Console 60, Memory Pack 12, AV Cable 8, Console Dock 35"}
    Games:
      {profile: media, variants: [region, era/recent], brands: "Nintendo, Sega, Capcom, Konami, Namco, Ubisoft",
       style: "genre: Racing, Platform, RPG, Fighting, Puzzle, Strategy",
       products: "Game Cartridge 24, Game Disc 12, Strategy Guide 16, Big Box PC Game 28, Game Collection 35, Game Soundtrack 18, Demo Disc 6, Game Manual 7"}
    Gaming Gear:
      {profile: gear, variants: [colour/gear, year], brands: "Thrustmaster, Hori, Logitech, Turtle Beach, 8BitDo",
       style: "feature: Wireless, Tournament, Force Feedback, Wired",
       products: "Racing Wheel 130, Racing Pedals 65, Arcade Stick 70, Flight Stick 60, VR Headset 190, Gaming Chair 90, Capture Card 55"}
    Trading Cards:
      {profile: issue, variants: [era/recent, edition/media], brands: "Topps, Panini, Upper Deck, Bandai, Konami",
       style: "theme: Football, Fantasy, Anime, Sci-Fi, Basketball",
       products: "Holo Card 14, Booster Pack 7, Booster Box 95, Graded Card 60, Starter Deck 14, Card Binder 15, Sticker Album 20, Card Lot 18"}
  Jewellery & Watches:
    Watches:
      {profile: gear, variants: [colour/gear, era/recent], brands: "Seiko, Citizen, Casio, Tissot, Timex, Orient",
       style: "movement: Automatic, Quartz, Solar, Hand-Wound",
       products: "Dive Watch 170, Chronograph 190, Dress Watch 110, Field Watch 85, Pilot Watch 150, Pocket Watch 75, Ladies Watch 60, Watch Movement 35"}
    Fine Jewellery:
      {profile: fashion, variants: [metal, era/antique], brands: "Hallmarked, Handmade, Scottish, Italian, Danish",
       style: "stone: Pearl, Amethyst, Garnet, Sapphire, Opal, Amber",
       products: "Ring 85, Necklace 70, Earrings 45, Bracelet 65, Brooch 48, Pendant 42, Locket 55, Bangle 60"}
    Costume Jewellery:
      {profile: fashion, variants: [colour, era], brands: "Monet, Swarovski, Trifari, Napier, Coro",
       style: "material: Crystal, Enamel, Rhinestone, Lucite",
       products: "Bead Necklace 14, Clip Earrings 11, Charm 12, Charm Bracelet 22, Choker 13, Cocktail Ring 15, Tiara 20, Hat Pin 9"}
    Watch Accessories:
      {profile: goods, variants: [colour, size], brands: "Hirsch, Wolf, Bergeon, Barton",
       style: "style: Leather, Steel, Travel, Classic",
       products: "Watch Strap 15, Watch Box 28, Watch Roll 22, Watch Winder 60, Watch Tool Kit 16, Watch Stand 14, Jewellery Box 24"}
  Antiques & Art:
    Pottery:
      {profile: collectable, variants: [era/antique, colour], brands: "Wedgwood, Royal Doulton, Moorcroft, Poole, Minton, Spode",
       style: "decoration: Hand Painted, Floral, Gilded, Lustre, Majolica",
       products: "Vase 48, Tea Set 65, Figurine 34, Wall Plate 18, Jug 26, Tureen 42, Trinket Box 16, Jardiniere 70"}
    Pictures:
      {profile: issue, variants: [era, size], brands: "English School, French School, Dutch School, Scottish School, Japanese",
       style: "subject: Landscape, Seascape, Still Life, Portrait, Abstract, Botanical",
       products: "Oil Painting 130, Watercolour 60, Etching 45, Lithograph 55, Woodblock Print 75, Pencil Drawing 35, Screenprint 65, Pastel 48"}
    Glass:
      {profile: collectable, variants: [colour, era], brands: "Whitefriars, Murano, Waterford, Caithness, Orrefors",
       style: "technique: Cut Crystal, Hand Blown, Etched, Frosted",
       products: "Decanter 40, Wine Glasses 32, Paperweight 24, Glass Vase 45, Scent Bottle 28, Glass Bowl 30, Tumblers 26, Glass Sculpture 60"}
    Silver:
      {profile: collectable, variants: [era/antique, size], brands: "Mappin & Webb, Elkington, Walker & Hall, Viners",
       style: "finish: Sterling Silver, Silver Plated, Engraved, Embossed",
       products: "Candlesticks 95, Salver 80, Cutlery Set 85, Napkin Ring 24, Sugar Tongs 20, Snuff Box 75, Tankard 50, Toast Rack 32"}
    Clocks & Instruments:
      {profile: collectable, variants: [era/antique, wood], brands: "Smiths, Junghans, Ansonia, Negretti & Zambra",
       style: "style: Inlaid, Brass Mounted, Carved, Restored",
       products: "Mantel Clock 85, Carriage Clock 130, Longcase Clock 650, Barometer 60, Cuckoo Clock 90, Compass 40, Music Box 70"}
  Coins & Stamps:
    Coins:
      {profile: issue, variants: [year/old, grade], brands: "British, Australian, Canadian, Irish, South African",
       style: "strike: Circulated, Uncirculated, Proof, Toned",
       products: "Silver Crown 42, Shilling 9, Florin 13, Penny 4, Sixpence 5, Half Crown 18, Gold Sovereign 420, Coin Set 35"}
    Stamps:
      {profile: issue, variants: [year/old, grade], brands: "Great Britain, France, Germany, Canada, India, New Zealand",
       style: "issue: Definitive, Commemorative, Airmail, Overprint",
       products: "Stamp Set 11, First Day Cover 6, Stamp Block 16, Stamp Album 45, Miniature Sheet 9, Stamp Booklet 12, Postal Card 7, Single Stamp 8"}
    Paper Money:
      {profile: issue, variants: [year/old, grade], brands: "British, Scottish, German, French, Chinese",
       style: "issue: Uncirculated, Specimen, Low Serial, Replacement",
       products: "Banknote 18, Banknote Set 40, Treasury Note 65, Bond Certificate 14, Share Certificate 12, Cheque 6, Postal Order 8"}
    Medals & Tokens:
      {profile: issue, variants: [year/old, grade], brands: "British, French, Belgian, Italian, American",
       style: "metal: Bronze, Silver, Copper, Gilt",
       products: "Service Medal 48, Medal Ribbon 5, Cap Badge 15, Medallion 22, Trade Token 12, Sports Medal 18, Uniform Button 5"}
  Books & Comics:
    Fiction:
      {profile: media, variants: [binding, edition], brands: "Penguin, Folio Society, Faber, Gollancz, Pan, Everyman",
       style: "genre: Crime, Science Fiction, Classic, Fantasy, Historical, Ghost",
       products: "Novel 10, Trilogy 26, Short Stories 9, Anthology 11, Omnibus 14, Book Bundle 18, Novella 7, Collected Works 45"}
    Comics & Annuals:
      {profile: media, variants: [era, grade], brands: "Marvel, DC, Dark Horse, Fleetway, DC Thomson",
       style: "genre: Superhero, Sci-Fi, Horror, War, Humour",
       products: "Comic 9, Comic Run 45, Graphic Novel 13, Annual 10, Variant Cover 18, Comic Omnibus 50, Comic Art Page 120, Summer Special 12"}
    Non-Fiction:
      {profile: media, variants: [binding, edition], brands: "Oxford, Collins, Thames & Hudson, Phaidon, Batsford",
       style: "subject: History, Railway, Cookery, Gardening, Art, Natural History",
       products: "Handbook 10, Encyclopedia 18, Biography 8, Field Guide 12, Textbook 22, Atlas 20, Dictionary 11, Photo Book 24"}
    Magazines & Maps:
      {profile: media, variants: [era, grade], brands: "British, American, French, Australian",
       style: "subject: Motoring, Travel, Aviation, Cycling, Railway",
       products: "Magazine 6, Magazine Bundle 20, Folding Map 10, Brochure 9, Timetable 8, Catalogue 12, Programme 7, Newspaper 9"}
  Collectables:
    Advertising:
      {profile: collectable, variants: [era, size], brands: "Shell, Guinness, Cadbury, Michelin, Oxo, Castrol",
       style: "style: Shop Display, Pictorial, Embossed, Promotional",
       products: "Enamel Sign 120, Tin 16, Poster 35, Tray 20, Pub Mirror 55, Money Box 22, Keyring 6, Playing Cards 8"}
    Pens & Writing:
      {profile: collectable, variants: [colour, era], brands: "Parker, Sheaffer, Waterman, Pelikan, Conway Stewart",
       style: "finish: Gold Trim, Marbled, Lacquer, Chrome",
       products: "Fountain Pen 55, Inkwell 28, Ballpoint Pen 20, Propelling Pencil 22, Pen Set 60, Pen Case 16, Letter Opener 12, Desk Blotter 15"}
    Postcards & Photographs:
      {profile: issue, variants: [year/old, grade], brands: "Valentine, Tuck, Frith, Judges, Bamforth",
       style: "subject: Seaside, Street Scene, Railway, Shipping, Village",
       products: "Postcard 5, Postcard Album 60, Photograph 9, Stereoview 11, Lantern Slide 10, Greeting Card 4, Cabinet Card 8"}
    Film Memorabilia:
      {profile: media, variants: [era/recent, edition/media], brands: "Warner, Universal, Paramount, MGM, Hammer",
       style: "genre: Horror, Sci-Fi, Western, Musical, Comedy",
       products: "Film Poster 45, Lobby Card 16, Press Kit 22, Film Still 9, Film Cell 14, Prop Replica 70, VHS Tape 8, DVD Box Set 15"}
  Sports:
    Cycling:
      {profile: gear, variants: [size, colour], brands: "Specialized, Trek, Giant, Raleigh, Cannondale",
       style: "style: Lightweight, Carbon, Race, Touring, Alloy",
       products: "Road Bike 460, Cycle Helmet 32, Mountain Bike 390, Wheelset 150, Saddle 28, Folding Bike 280, Pannier Rack 22, Bike Pedals 26"}
    Golf:
      {profile: gear, variants: [level, year], brands: "Callaway, TaylorMade, Ping, Titleist, Mizuno",
       style: "style: Tour, Right Handed, Left Handed, Lightweight",
       products: "Golf Driver 115, Iron Set 240, Putter 70, Golf Bag 65, Sand Wedge 42, Fairway Wood 68, Golf Trolley 90, Hybrid Club 55"}
    Fitness:
      {profile: goods, variants: [colour/gear, level], brands: "York, Reebok, Everlast, Bowflex, ProForm",
       style: "style: Adjustable, Home Gym, Compact, Commercial",
       products: "Dumbbells 42, Weight Bench 70, Kettlebell 24, Barbell 60, Rowing Machine 230, Exercise Bike 140, Treadmill 290, Yoga Mat 13"}
    Racket & Team Sports:
      {profile: goods, variants: [level, colour], brands: "Wilson, Slazenger, Dunlop, Head, Gray-Nicolls",
       style: "style: Match, Club, Training, Tournament",
       products: "Tennis Racket 48, Racket Bag 24, Badminton Racket 28, Squash Racket 34, Cricket Bat 75, Cricket Pads 24, Hockey Stick 38, Football 13"}
  Outdoors:
    Camping:
      {profile: goods, variants: [colour, size], brands: "Vango, Coleman, Outwell, Berghaus, MSR",
       style: "style: Lightweight, Family, 3 Season, Expedition",
       products: "Tent 120, Sleeping Bag 36, Rucksack 45, Sleeping Mat 26, Camping Stove 30, Camping Chair 18, Cool Box 28, Head Torch 14"}
    Fishing:
      {profile: gear, variants: [level, size], brands: "Shimano, Daiwa, Hardy, Shakespeare, Abu Garcia",
       style: "style: Carp, Fly, Sea, Spinning, Match",
       products: "Fishing Rod 60, Fishing Reel 52, Tackle Box 22, Landing Net 20, Lure Set 12, Waders 42, Bite Alarm 30, Rod Holdall 25"}
    Water Sports:
      {profile: goods, variants: [size, colour], brands: "O'Neill, Gul, Jobe, Decathlon, Aqua Marina",
       style: "style: Touring, Performance, Junior, All-Round",
       products: "Wetsuit 52, Paddleboard 210, Paddle 35, Kayak 260, Buoyancy Aid 28, Surfboard 190, Dry Bag 12, Snorkel Set 17"}
    Winter Sports:
      {profile: goods, variants: [size, colour], brands: "Salomon, Rossignol, Burton, Atomic, Head",
       style: "style: All-Mountain, Freestyle, Piste, Junior",
       products: "Skis 150, Ski Boots 75, Ski Poles 18, Ski Goggles 30, Snowboard 140, Snowboard Bindings 60, Ski Jacket 65, Ice Skates 32"}
  Tools & DIY:
    Power Tools:
      {profile: gear, variants: [power, year], brands: "Makita, DeWalt, Bosch, Milwaukee, Ryobi",
       style: "feature: Brushless, Heavy Duty, Compact, Variable Speed",
       products: "Combi Drill 68, Impact Driver 72, Circular Saw 88, Angle Grinder 48, Jigsaw 55, Orbital Sander 44, Plunge Router 95, Mitre Saw 160"}
    Hand Tools:
      {profile: goods, variants: [size, era], brands: "Stanley, Record, Marples, Bahco, Spear & Jackson",
       style: "style: Woodworking, Sheffield Steel, Professional, Workshop",
       products: "Hand Plane 38, Chisel Set 34, Tenon Saw 20, Bench Vice 45, Clamp 12, Hammer 13, Spirit Level 16, Spanner Set 24"}
    Fixings:
      {profile: supplies, variants: [size, pack], brands: "Rawlplug, Spax, Fischer, Timco, Yale",
       style: "finish: Stainless, Brass, Zinc Plated, Black",
       products: "Wood Screws 6, Wall Plugs 4, Hinges 7, Door Handle 13, Padlock 10, Bolts 6, Shelf Bracket 7, Coat Hook 5"}
    Plumbing:
      {profile: goods, variants: [colour/gear, size], brands: "Grohe, Bristan, Mira, Hansgrohe, Triton",
       style: "style: Modern, Traditional, Chrome, Brushed",
       products: "Kitchen Tap 55, Basin Tap 36, Shower Head 22, Shower Valve 70, Towel Radiator 65, Radiator Valve 15, Sink 80, Waste Trap 8"}
  Garden & Pets:
    Garden Machinery:
      {profile: gear, variants: [power, year], brands: "Bosch, Stihl, Flymo, Husqvarna, Ryobi",
       style: "feature: Lightweight, Heavy Duty, Quiet, Compact",
       products: "Lawn Mower 130, Grass Trimmer 48, Hedge Trimmer 62, Leaf Blower 50, Chainsaw 120, Pressure Washer 80, Garden Shredder 90, Scarifier 70"}
    Seeds & Plants:
      {profile: supplies, variants: [pack, colour/bright], brands: "Suttons, Unwins, Thompson & Morgan, Johnsons",
       style: "variety: Heritage, Dwarf, Giant, Organic, Early",
       products: "Tulip Bulbs 7, Dahlia Tubers 8, Sweet Pea Seeds 3, Tomato Seeds 3, Wildflower Seeds 4, Rose Bush 15, Chilli Seeds 3, Lily Bulbs 7"}
    Garden Furniture:
      {profile: goods, variants: [colour, size], brands: "Hartman, Kettler, Keter, Rowlinson",
       style: "material: Teak, Cast Iron, Rattan, Aluminium",
       products: "Garden Bench 95, Bistro Set 85, Parasol 42, Sun Lounger 60, Planter 24, Gazebo 130, Bird Table 30, Garden Arch 45"}
    Dogs:
      {profile: supplies, variants: [size, colour], brands: "Kong, Trixie, Rosewood, Ancol, Ferplast",
       style: "style: Padded, Washable, Tough, Travel",
       products: "Dog Bed 28, Dog Lead 9, Dog Harness 15, Dog Toy 7, Dog Coat 16"}
    Cats:
      {profile: goods, variants: [size, colour], brands: "Catit, Trixie, Rosewood, PetSafe",
       style: "style: Plush, Washable, Wicker, Kitten",
       products: "Cat Tree 42, Cat Bed 16, Cat Carrier 22"}
    Aquariums:
      {profile: gear, variants: [size, colour/gear], brands: "Fluval, Juwel, Eheim, Tetra, Interpet",
       style: "use: Tropical, Marine, Nano, Coldwater",
       products: "Fish Tank 75, Aquarium Filter 36, Aquarium Heater 16, Aquarium Light 32, Air Pump 12, Fish Feeder 15, Water Test Kit 14, Tank Stand 55"}
  Motoring:
    Car Parts:
      {profile: gear, variants: [fit, year], brands: "Ford, Volkswagen, BMW, Vauxhall, Toyota, Audi",
       style: "body: Hatchback, Estate, Saloon, Van, Coupe",
       products: "Headlight 65, Wing Mirror 38, Alloy Wheel 80, Brake Discs 45, Brake Pads 22, Alternator 70, Radiator Grille 35, Tail Light 40"}
    Motorcycle Gear:
      {profile: goods, variants: [size/clothes, colour], brands: "Alpinestars, Dainese, RST, Oxford, Richa",
       style: "style: Touring, Race, Waterproof, Retro",
       products: "Motorcycle Jacket 95, Motorcycle Gloves 32, Motorcycle Helmet 110, Motorcycle Trousers 70, Back Protector 35, Rain Suit 28, Riding Jeans 60, Neck Tube 7"}
    Car Accessories:
      {profile: goods, variants: [fit, colour/gear], brands: "Thule, Halfords, Ring, Sakura, Streetwize",
       style: "style: Premium, Compact, All-Weather, Touring",
       products: "Roof Bars 70, Roof Box 160, Cycle Carrier 90, Car Mats 18, Seat Covers 24, Dash Cam 48, Tyre Inflator 22, Boot Liner 21"}
    Car Care:
      {profile: supplies, variants: [pack, size], brands: "Autoglym, Meguiar's, Turtle Wax, Simoniz",
       style: "formula: Ceramic, High Gloss, Rapid, Professional",
       products: "Car Shampoo 9, Car Wax 15, Car Polish 12, Wheel Cleaner 9, Microfibre Cloth 5, Glass Cleaner 7, Tyre Dressing 9, Screenwash 6"}
  Baby & Beauty:
    Nursery & Travel:
      {profile: goods, variants: [colour, year], brands: "Mamas & Papas, Silver Cross, Joie, Maxi-Cosi, Bugaboo",
       style: "style: Compact, Deluxe, Travel, Convertible",
       products: "Pushchair 150, Changing Bag 22, Highchair 42, Baby Carrier 36, Cot 90, Baby Monitor 45, Moses Basket 28, Baby Bouncer 30"}
    Skincare & Fragrance:
      {profile: supplies, variants: [volume, pack], brands: "Clarins, L'Occitane, Elemis, Clinique, Molton Brown",
       style: "scent: Rose, Citrus, Lavender, Sandalwood, Vanilla",
       products: "Eau de Parfum 42, Body Lotion 14, Face Cream 24, Hand Cream 9, Cleanser 15, Serum 28, Shower Gel 11, Aftershave 26"}
    Children's Clothes:
      {profile: fashion, variants: [size/child, colour], brands: "Next, Mini Boden, Frugi, Gap, Mothercare",
       style: "print: Dinosaur, Striped, Floral, Star, Rainbow",
       products: "Sleepsuit 6, Dungarees 9, Pyjamas 7, Raincoat 13, Party Dress 12, Snowsuit 16, Leggings 5, Clothes Bundle 15"}
    Hair & Grooming:
      {profile: gear, variants: [colour/gear, year], brands: "Babyliss, Remington, Philips, Braun, Wahl",
       style: "feature: Cordless, Salon, Travel, Rechargeable",
       products: "Hair Dryer 32, Hair Straighteners 42, Curling Wand 24, Hair Clippers 26, Beard Trimmer 22, Shaver 45, Epilator 34, Electric Toothbrush 30"}
  Crafts:
    Yarn & Fabric:
      {profile: supplies, variants: [colour, pack], brands: "Rowan, Sirdar, Stylecraft, Liberty, DMC",
       style: "fibre: Merino, Cotton, Alpaca, Linen, Silk",
       products: "Knitting Yarn 8, Chunky Yarn 9, Dress Fabric 13, Sewing Thread 3, Fat Quarters 9, Embroidery Floss 4, Ribbon 3, Lace Trim 4"}
    Sewing Equipment:
      {profile: gear, variants: [level, era/recent], brands: "Singer, Janome, Brother, Bernina, Pfaff",
       style: "style: Heavy Duty, Electronic, Portable, Semi-Industrial",
       products: "Sewing Machine 110, Overlocker 150, Presser Foot 10, Embroidery Machine 420, Knitting Machine 180, Foot Pedal 20, Sewing Table 70, Steam Press 85"}
    Art Supplies:
      {profile: supplies, variants: [pack, size], brands: "Winsor & Newton, Daler-Rowney, Faber-Castell, Derwent",
       style: "quality: Artist, Student, Studio, Travel",
       products: "Watercolour Paints 18, Paint Brushes 10, Sketchbook 8, Acrylic Paints 15, Canvas 11, Coloured Pencils 16, Easel 35, Oil Pastels 10"}
    Papercraft:
      {profile: supplies, variants: [colour, pack], brands: "Sizzix, Hunkydory, Dovecraft, Papermania",
       style: "theme: Christmas, Floral, Birthday, Wedding, Alphabet",
       products: "Cutting Die 7, Rubber Stamp 5, Ink Pad 4, Card Blanks 5, Paper Pad 6, Washi Tape 3, Stickers 3, Scrapbook 10"}
