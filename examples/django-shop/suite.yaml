name: django-shop
description: A Django shop's own support agent, with tools that use the ORM.
isolate: true
env:
  DJANGO_SETTINGS_MODULE: shop.settings
backend:
  type: sqlite
  setup:
    - command: [python, manage.py, migrate]
    - command: [python, manage.py, loaddata, seed]
  ignore:
    - django_migrations
    - shop_order.date_updated
    - shop_refund.id
    - shop_refund.date_created
tasks: [tasks.yaml]
